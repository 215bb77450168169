// Prints states for people. The engine's README explains the output; `matcher._describe()` returns it.
#pragma once

#include "mask/token_automaton.h"

namespace ost {

// A text state through every layer: its branches, their lexer states and splits, the Earley sets that
// they stand on, and the mask. Long patterns and lists are cut short.
std::string describe(TokenAutomaton& automaton, TextState state);

}  // namespace ost
