// Interned sets of tokens: a short list of ids, or a whole mask.
#pragma once

#include "containers.h"
#include "vocabulary.h"

namespace ost {

// The low two bits tell the form. A grammar's `Masks` adds two more forms, built from these.
using TokenSet = Id;
inline constexpr TokenSet kNoTokens = 0;
enum TokenSetForm : Id { kList, kDense, kUnion, kSuspects };
constexpr TokenSetForm form_of(TokenSet set) { return TokenSetForm(set & 3); }

class TokenSets {
 public:
  explicit TokenSets(const Vocabulary& vocabulary) : vocabulary_(vocabulary) { lists_.intern(Ids{}); }

  // Reorders `tokens`.
  TokenSet of_tokens(std::vector<Token>& tokens);
  TokenSet of_mask(Ids mask) { return dense_.intern(mask) << 2 | kDense; }
  TokenSet without(TokenSet set, Ids tokens);
  // The union of dense sets, given in order.
  TokenSet merge(Ids sets);
  // See Vocabulary::made_of and no_longer_than.
  TokenSet made_of(const ByteSet& leads, uint32_t max_chars);

  // The ids of a list, the words of a dense set.
  Ids operator[](TokenSet set) const { return form_of(set) == kList ? lists_[set >> 2] : dense_[set >> 2]; }
  size_t bytes() const { return lists_.bytes() + dense_.bytes() + keys_.bytes() + memo_.bytes(); }

 private:
  enum Memo : Id { kMergeMemo, kClassMemo, kLengthMemo };

  const Vocabulary& vocabulary_;
  Interner lists_, dense_, keys_;
  IdMap memo_;
};

}  // namespace ost
