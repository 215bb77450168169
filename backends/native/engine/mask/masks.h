// Unions of token sets, named without touching their tokens, and turned into masks when they are needed.
#pragma once

#include "util/meter.h"
#include "vocabulary/token_sets.h"

namespace ost {

// A shared bitmap, or none, and the few tokens to add to it.
struct Mask {
  const Id* base = nullptr;
  std::span<const Token> extra;

  bool is_empty() const { return !base && extra.empty(); }
  void write(Id* row, size_t words) const {
    if (base) {
      // For more than 2 KiB glibc uses `rep movsb`, which on AMD is twenty times slower for some addresses.
      const size_t piece = words / (words / 512 + 1) + 1;
      for (size_t at = 0; at < words; at += piece)
        std::memcpy(row + at, base + at, std::min(piece, words - at) * sizeof(Id));
    } else {
      std::memset(row, 0, words * sizeof(Id));
    }
    for (Token token : extra) set_bit(row, token);
  }
};

class Masks {
 public:
  // The `unchecked` tokens may or may not be allowed: each must be tried. See classifier.h.
  struct Tokens {
    Mask mask;
    std::span<const Token> unchecked;
  };

  Masks(TokenSets& token_sets, size_t words, Meter& meter)
      : token_sets_(token_sets), words_(words), meter_(meter) {}

  // The union of the sets from index `from` on, which are removed.
  TokenSet unite(std::vector<TokenSet>& sets, size_t from);
  // The same tokens, marked as unchecked.
  TokenSet unchecked(TokenSet set);
  IdList<TokenSet> parts(TokenSet set) const { return {unions_[index_of(set)]}; }
  Tokens tokens(TokenSet set);
  Mask with_tokens(Mask mask, std::span<const Token> tokens);
  size_t bytes() const;

 private:
  void gather(TokenSet set, std::vector<TokenSet>& leaves, std::vector<TokenSet>* unchecked);
  Tokens compute_tokens(TokenSet set);

  TokenSets& token_sets_;
  size_t words_;
  Meter& meter_;
  Interner<> unions_;
  std::vector<uint32_t> visits_;  // For each union, the last call of `gather` that met it.
  uint32_t visit_ = 0;
  std::vector<Tokens> tokens_;
  IdMap token_ids_;
  Pool pool_;
  // Scratch.
  std::vector<TokenSet> pending_, leaves_, dense_;
  std::vector<Token> extra_;
};

}  // namespace ost
