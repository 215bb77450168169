// Interned sets of tokens: a short list of ids, or a whole mask. The only empty set is kNoTokens.
#pragma once

#include "util/containers.h"
#include "vocabulary/vocabulary.h"

namespace ost {

// The low two bits tell the form. A grammar's `Masks` adds two more forms, built from these.
enum TokenSet : Id {};
inline constexpr TokenSet kNoTokens{0};
enum TokenSetForm : Id { kList, kDense, kUnion, kUnchecked };
constexpr TokenSet token_set(TokenSetForm form, Id index) { return TokenSet(index << 2 | form); }
constexpr TokenSetForm form_of(TokenSet set) { return TokenSetForm(set & 3); }
constexpr Id index_of(TokenSet set) { return set >> 2; }

class TokenSets {
 public:
  explicit TokenSets(const Vocabulary& vocabulary) : vocabulary_(vocabulary) { lists_.intern(Ids{}); }

  // Takes the memory for so many bitmaps now, and touches it. A page fault takes longer than a usual step.
  void reserve(size_t bitmaps) { dense_.touch(bitmaps * vocabulary_.mask_words()); }

  // Reorders `tokens`.
  TokenSet of_tokens(std::vector<Token>& tokens);
  // The same, together with some sets.
  TokenSet unite(std::span<const TokenSet> sets, std::vector<Token>& tokens);
  TokenSet of_mask(Ids mask);
  TokenSet without(TokenSet set, std::span<const Token> tokens);
  // The union of dense sets, given in order.
  TokenSet merge(std::span<const TokenSet> sets);
  // See Vocabulary::made_of and no_longer_than.
  TokenSet made_of(const ByteSet& leads, uint32_t max_chars);
  // The tokens that begin with an ASCII byte, and whose rest is made of those.
  TokenSet made_of_after(uint8_t first, const ByteSet& leads, uint32_t max_chars);

  // The ids of a list, the words of a dense set.
  Ids operator[](TokenSet set) const {
    return form_of(set) == kList ? lists_[index_of(set)] : dense_[index_of(set)];
  }
  bool has(TokenSet set, Token token) const {
    return form_of(set) == kList ? std::ranges::binary_search((*this)[set], Id(token))
                                 : has_bit((*this)[set].data(), token);
  }
  void append_to(std::vector<Token>& tokens, TokenSet set) const {
    form_of(set) == kList ? append(tokens, IdList<Token>{(*this)[set]}) : append_bits(tokens, (*this)[set]);
  }
  size_t bytes() const { return lists_.bytes() + dense_.bytes() + keys_.bytes() + memo_.bytes(); }

 private:
  enum Memo : Id { kMergeMemo, kClassMemo, kLengthMemo };

  const Vocabulary& vocabulary_;
  Interner<> lists_, dense_, keys_;
  IdMap memo_;
};

}  // namespace ost
