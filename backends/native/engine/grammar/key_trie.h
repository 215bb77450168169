// The named keys of a large object, as a radix trie.
//
// Offering each of thousands of keys as a terminal would make every step between members cost that many.
// Instead the parser takes a key in fragments, and at each node of the trie is offered only its children.
#pragma once

#include "util/chars.h"

namespace ost {

enum Node : Id;
class Grammar;

struct KeyTrie {
  // Up to so many keys are offered as they are.
  static constexpr size_t kFewKeys = 24;

  struct Fragment {
    Node text;
    std::vector<Id> members;  // Those whose keys go through here, in order. A leaf has one.
    Id first_child = 0, end_child = 0;
  };

  // Adds the fragments to the grammar's nodes. The trie is empty if the object is small, if a key is no plain
  // text or begins another, or if the object bounds its number of members.
  KeyTrie(Grammar& grammar, Node object);

  std::vector<Fragment> fragments;  // The first is the root, and has no text.
  std::vector<Id> required;         // The required members, in order.
};

}  // namespace ost
