// Nodes that Python has read once, and that are then copied into any number of grammars.
#pragma once

#include "grammar/grammar.h"

namespace ost {

struct Piece {
  // Pushes what the roots have become there on `stack`, which is also its scratch space.
  void copy_into(Grammar& target, std::vector<Id>& stack) const;
  size_t bytes() const;

  Grammar grammar;  // It is never analysed, and has no start.
  std::vector<Node> roots;
};

}  // namespace ost
