// Nodes that Python has read once, and that are then copied into any number of grammars.
#pragma once

#include "grammar/grammar.h"

namespace ost {

// Its body is still to be set.
Node add_rule(Grammar& grammar, Scope scope);
void set_start(Grammar& grammar, Node symbol);

struct Piece {
  // Returns what the roots have become there.
  std::vector<Node> copy_into(Grammar& target) const;
  size_t bytes() const;

  Grammar grammar;  // It is never analysed, and has no start.
  std::vector<Node> roots;
};

}  // namespace ost
