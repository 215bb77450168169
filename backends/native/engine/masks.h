// Unions of token sets, named without touching their tokens, and turned into masks when they are needed.
#pragma once

#include "token_sets.h"

namespace ost {

// A shared bitmap, or none, and the few tokens to add to it.
struct Mask {
  const Id* base = nullptr;
  Ids extra;

  bool is_empty() const { return !base && extra.empty(); }
  void write(Id* row, size_t words) const {
    if (base) {
      std::memcpy(row, base, words * sizeof(Id));
    } else {
      std::memset(row, 0, words * sizeof(Id));
    }
    for (Token token : extra) set_bit(row, token);
  }
};

class Masks {
 public:
  // `suspects` may or may not be allowed: each must be tried.
  struct Tokens {
    Mask mask;
    Ids suspects;
  };

  Masks(TokenSets& token_sets, size_t words, Work& work)
      : token_sets_(token_sets), words_(words), work_(work) {}

  // The union of the sets from index `from` on, which are removed.
  TokenSet unite(std::vector<TokenSet>& sets, size_t from);
  TokenSet suspect(TokenSet set);
  Ids parts(TokenSet set) const { return unions_[set >> 2]; }
  Tokens tokens(TokenSet set);
  Mask with_tokens(Mask mask, Ids tokens);
  size_t bytes() const;

 private:
  void gather(TokenSet set, std::vector<TokenSet>& leaves, std::vector<TokenSet>* suspects);
  Tokens compute_tokens(TokenSet set);

  TokenSets& token_sets_;
  size_t words_;
  Work& work_;
  Interner unions_;
  std::vector<uint32_t> visits_;  // For each union, the last gathering that met it.
  uint32_t visit_ = 0;
  std::vector<Tokens> tokens_;
  IdMap token_ids_;
  Pool pool_;
  std::vector<Id> pending_, leaves_, dense_, extra_;  // Scratch.
};

}  // namespace ost
