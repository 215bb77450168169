// Prints states for people. The engine's README explains the output; `matcher.describe()` returns it.
#pragma once

#include "json_tier/machine.h"
#include "mask/token_automaton.h"

namespace ost {

// A text state through every layer: its branches, their lexer states and splits, the Earley sets that
// they stand on, and the mask. Long patterns and lists are cut short.
std::string describe(TokenAutomaton& automaton, TextState state);
// The same for the JSON tier, whose branches stand on stacks. The machine must not have moved.
std::string describe(const Grammar& grammar, tier::Machine& machine);

}  // namespace ost
