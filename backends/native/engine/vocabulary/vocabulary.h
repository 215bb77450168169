// The tokens, as a trie and as bitmaps. Immutable once built.
#pragma once

#include <memory>

#include "util/bits.h"
#include "util/chars.h"

namespace ost {

enum Token : Id {};

// A set of bytes in half the room: printable ASCII has a bit to itself, rare bytes share one, and
// continuation bytes have none. One more bit marks a token that is not the start of valid UTF-8.
using Digest = Bits<2>;
// The bits of any of these bytes, and the bits that stand only for these.
Digest digest_touching(const ByteSet& bytes);
Digest digest_within(const ByteSet& bytes);

class Vocabulary;

// A trie of tokens, or of what is left of them. The children of a node are adjacent and in byte order.
// The entries of a subtree are adjacent too, the node's own first.
class Trie {
 public:
  struct Entry {
    Token token;
    uint32_t skipped;  // The bytes of the token that are not in this trie.
  };
  struct Node {
    Id first_child = 0;
    uint32_t first_entry = 0, own_end = 0, entry_end = 0;
    uint32_t depth = 0;
    uint16_t child_count = 0;
    uint16_t chars_below = 0;  // The most characters that begin below it in one entry, or as many as fit.
  };

  Trie(const Vocabulary& vocabulary, std::vector<Entry> entries);
  size_t bytes() const;

  std::vector<Entry> entries;
  std::vector<Node> nodes;     // The root is the first.
  std::vector<uint8_t> label;  // The byte that leads to each node.
  std::vector<Digest> below;   // The labels under each node.
};

class Vocabulary {
 public:
  // Token t is `bytes[ends[t - 1] : ends[t]]`.
  Vocabulary(std::string bytes, std::vector<uint32_t> ends, std::vector<Token> eos, uint32_t size);

  uint32_t size() const { return size_; }
  size_t mask_words() const { return (size_t(size_) + 31) / 32; }
  std::span<const Token> eos() const { return eos_; }
  bool is_eos(Token token) const { return contains(eos_, token); }
  std::string_view bytes(Token token) const {
    if (token + 1 >= starts_.size()) return {};
    return std::string_view(bytes_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }
  // Whether the bytes of a token can be part of a text. If not, only a reference stands for it.
  bool is_text(Token token) const {
    return !bytes(token).empty() && !is_eos(token) && !contains(bytes(token), char(kReferenceLead));
  }
  // The length of the longest token.
  uint32_t reach() const { return reach_; }
  const Trie& trie() const { return *trie_; }
  const Alphabet& alphabet() const { return alphabet_; }

  // The mask of the tokens that are valid UTF-8, save for an unfinished last character, and whose
  // characters all begin with one of `leads`.
  std::vector<Id> made_of(const ByteSet& leads) const;
  // The mask of the tokens that begin with an ASCII byte, or only of those that do not have it again.
  std::vector<Id> beginning_with(uint8_t byte, bool only_there) const;
  // The mask of the tokens in which at most `count` characters begin.
  std::vector<Id> no_longer_than(uint32_t count) const;

 private:
  void find_alphabet();

  Alphabet alphabet_;
  std::string bytes_;
  std::vector<uint32_t> starts_;
  std::vector<Token> eos_;
  uint32_t size_, reach_ = 0;
  std::unique_ptr<Trie> trie_;
  std::vector<Id> valid_;                      // The mask of the tokens that are the start of valid UTF-8.
  std::vector<std::vector<Token>> by_length_;  // Those, by their number of characters.
  // A binary tree over the bytes, whose node n has the children 2n and 2n + 1, and whose leaves begin at 256.
  // A node has the mask of the tokens with any lead byte under it, or nothing if there are none.
  std::array<std::vector<Id>, 512> with_;
  std::array<std::vector<Id>, 128> beginning_with_;
  std::vector<Id> repeats_first_;  // The mask of the tokens whose first byte comes again.
};

inline void set_bit(Id* mask, Token token) { mask[token >> 5] |= 1u << (token & 31); }
inline void clear_bit(Id* mask, Token token) { mask[token >> 5] &= ~(1u << (token & 31)); }
inline bool has_bit(const Id* mask, Token token) { return mask[token >> 5] >> (token & 31) & 1; }
inline void append_bits(std::vector<Token>& tokens, Ids mask) {
  for (Id word = 0; word < mask.size(); ++word) {
    for (Id bits = mask[word]; bits; bits &= bits - 1)
      tokens.push_back(Token(word * 32 + std::countr_zero(bits)));
  }
}

}  // namespace ost
