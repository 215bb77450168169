// The tokens that go along a long list of words, found once.
//
// To walk thousands of keys along the tokens' trie takes a hundred microseconds, and a text would do it again
// for every member. This is all that the tier keeps for a grammar, and the size of its words bounds it.
#pragma once

#include "json_tier/words.h"
#include "util/meter.h"
#include "vocabulary/vocabulary.h"

namespace ost::tier {

// The child of a node on this byte, or 0.
inline Id child_on(const Trie& trie, const Trie::Node& node, char byte) {
  const uint8_t* labels = trie.label.data();
  if (node.child_count == 1) return labels[node.first_child] == uint8_t(byte) ? node.first_child : 0;
  const void* label = std::memchr(labels + node.first_child, byte, node.child_count);
  return label ? Id(static_cast<const uint8_t*>(label) - labels) : 0;
}

class Listings {
 public:
  // Fewer words below a cursor are walked each time.
  static constexpr Id kManyWords = 32;

  // A node of the tokens' trie at which a word ends, and past which some token goes on.
  struct End {
    Words::Cursor cursor;
    Id node;
  };
  struct Listing {
    Ids tokens;                            // Those that stay within a word.
    std::span<const Words::Range> ranges;  // For each of them, the words that it stays within.
    std::span<const End> ends;
  };

  Listings(const Words& words, const Trie& trie, Meter& meter) : words_(words), trie_(trie), meter_(meter) {}

  Listing find(Words::Cursor cursor) {
    return listings_[ids_.memo({cursor.node, cursor.depth}, [&] {
      listings_.push_back(make(cursor));
      return Id(listings_.size() - 1);
    })];
  }
  size_t bytes() const { return listings_.bytes() + ids_.bytes() + pool_.bytes(); }

 private:
  Listing make(Words::Cursor start);

  const Words& words_;
  const Trie& trie_;
  Meter& meter_;
  Table<Listing> listings_;
  IdMap ids_;
  Pool pool_;
};

}  // namespace ost::tier
