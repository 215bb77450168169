#include "vocabulary/token_sets.h"

namespace ost {

TokenSet TokenSets::of_tokens(std::vector<Token>& tokens) {
  // Beyond this, copying a mask is quicker than setting bits one by one.
  if (tokens.size() <= std::max<size_t>(4, vocabulary_.mask_words() / 16)) {
    sort_unique(tokens);
    return token_set(kList, lists_.intern(tokens));
  }
  std::vector<Id> mask(vocabulary_.mask_words());
  for (Token token : tokens) set_bit(mask.data(), token);
  return of_mask(mask);
}

TokenSet TokenSets::of_mask(Ids mask) {
  const bool is_empty = std::ranges::all_of(mask, [](Id word) { return word == 0; });
  return is_empty ? kNoTokens : token_set(kDense, dense_.intern(mask));
}

TokenSet TokenSets::unite(std::span<const TokenSet> sets, std::vector<Token>& tokens) {
  std::vector<TokenSet> dense;
  for (TokenSet set : sets) form_of(set) == kDense ? dense.push_back(set) : append_to(tokens, set);
  if (dense.empty()) return of_tokens(tokens);
  sort_unique(dense);
  const TokenSet merged = merge(dense);
  const Ids base = (*this)[merged];
  std::erase_if(tokens, [&](Token token) { return has_bit(base.data(), token); });
  if (tokens.empty()) return merged;
  std::vector<Id> mask(base.begin(), base.end());
  for (Token token : tokens) set_bit(mask.data(), token);
  return of_mask(mask);
}

TokenSet TokenSets::without(TokenSet set, std::span<const Token> tokens) {
  if (form_of(set) == kList) {
    std::vector<Token> kept;
    for (Token token : IdList<Token>{(*this)[set]}) {
      if (!contains(tokens, token)) kept.push_back(token);
    }
    return of_tokens(kept);
  }
  std::vector<Id> kept((*this)[set].begin(), (*this)[set].end());
  for (Token token : tokens) clear_bit(kept.data(), token);
  return of_mask(kept);
}

TokenSet TokenSets::merge(std::span<const TokenSet> sets) {
  if (sets.size() == 1) return sets[0];
  return memo_.memo({kMergeMemo, keys_.intern(sets)}, [&] {
    std::vector<Id> mask(vocabulary_.mask_words());
    for (TokenSet set : sets) std::ranges::transform(mask, (*this)[set], mask.begin(), std::bit_or{});
    return of_mask(mask);
  });
}

TokenSet TokenSets::made_of(const ByteSet& leads, uint32_t max_chars) {
  const Id name = keys_.intern(std::bit_cast<std::array<Id, 8>>(leads.words));
  return memo_.memo({kClassMemo, name, max_chars}, [&] {
    if (max_chars == kUnbounded) return of_mask(vocabulary_.made_of(leads));
    const Ids any_length = (*this)[made_of(leads, kUnbounded)];
    const Ids short_enough = (*this)[memo_.memo(
        {kLengthMemo, max_chars}, [&] { return of_mask(vocabulary_.no_longer_than(max_chars)); })];
    if (any_length.empty() || short_enough.empty()) return kNoTokens;
    std::vector<Id> mask(any_length.size());
    std::ranges::transform(any_length, short_enough, mask.begin(), std::bit_and{});
    return of_mask(mask);
  });
}

TokenSet TokenSets::made_of_after(uint8_t first, const ByteSet& leads, uint32_t max_chars) {
  ByteSet both = leads;
  both.add(first);
  const Ids anywhere = (*this)[made_of(both, saturate(uint64_t(max_chars) + 1))];
  if (anywhere.empty()) return kNoTokens;
  std::vector<Id> mask = vocabulary_.beginning_with(first, !leads.has(first));
  std::ranges::transform(mask, anywhere, mask.begin(), std::bit_and{});
  return of_mask(mask);
}

}  // namespace ost
