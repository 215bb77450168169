#include "masks.h"

#include <utility>

namespace ost {

TokenSet Masks::unite(std::vector<TokenSet>& sets, size_t from) {
  sort_unique(sets, from);
  Ids parts = Ids(sets).subspan(from);
  if (!parts.empty() && parts[0] == kNoTokens) parts = parts.subspan(1);
  const TokenSet united = parts.empty()       ? kNoTokens
                          : parts.size() == 1 ? parts[0]
                                              : unions_.intern(parts) << 2 | kUnion;
  sets.resize(from);
  return united;
}

TokenSet Masks::suspect(TokenSet set) {
  return set == kNoTokens ? set : unions_.intern({set}) << 2 | kSuspects;
}

// Lists the plain sets under `set`. Suspects are set aside, or with no place for them, count as plain.
void Masks::gather(TokenSet set, std::vector<TokenSet>& leaves, std::vector<TokenSet>* suspects) {
  visits_.resize(unions_.size());
  ++visit_;
  for (pending_.assign(1, set); !pending_.empty();) {
    set = pending_.back();
    pending_.pop_back();
    if (form_of(set) == kList || form_of(set) == kDense) {
      leaves.push_back(set);
    } else if (form_of(set) == kSuspects && suspects) {
      suspects->push_back(set);
    } else if (std::exchange(visits_[set >> 2], visit_) != visit_) {
      pending_.insert(pending_.end(), unions_[set >> 2].begin(), unions_[set >> 2].end());
    }
  }
  work_.charge(leaves.size());
  sort_unique(leaves);
}

Masks::Tokens Masks::compute_tokens(TokenSet set) {
  std::vector<TokenSet> suspects;
  leaves_.clear();
  dense_.clear();
  extra_.clear();
  gather(set, leaves_, &suspects);
  for (TokenSet leaf : leaves_) {
    if (form_of(leaf) == kDense) dense_.push_back(leaf);
  }
  Tokens result;
  const Id* base = result.mask.base =
      dense_.empty() ? nullptr : token_sets_[token_sets_.merge(dense_)].data();
  for (TokenSet leaf : leaves_) {
    if (form_of(leaf) == kDense) continue;
    for (Token token : token_sets_[leaf]) {
      if (!base || !has_bit(base, token)) extra_.push_back(token);
    }
  }
  work_.charge(extra_.size() / 8);
  result.mask = with_tokens(result.mask, extra_);
  if (suspects.empty()) return result;

  leaves_.clear();
  extra_.clear();
  gather(unite(suspects, 0), leaves_, nullptr);
  for (TokenSet leaf : leaves_) {
    const Ids ids = token_sets_[leaf];
    if (form_of(leaf) == kList) extra_.insert(extra_.end(), ids.begin(), ids.end());
    for (Id word = 0; form_of(leaf) == kDense && word < ids.size(); ++word) {
      for (Id bits = ids[word]; bits; bits &= bits - 1) extra_.push_back(word * 32 + std::countr_zero(bits));
    }
  }
  sort_unique(extra_);
  result.suspects = pool_.copy(extra_);
  return result;
}

Masks::Tokens Masks::tokens(TokenSet set) {
  return tokens_[token_ids_.memo({set}, [&] {
    tokens_.push_back(compute_tokens(set));
    return Id(tokens_.size() - 1);
  })];
}

Mask Masks::with_tokens(Mask mask, Ids tokens) {
  if (tokens.empty()) return mask;
  if (mask.extra.size() + tokens.size() > std::max<size_t>(8, words_ / 4)) {
    Id* row = pool_.make<Id>(words_).data();
    mask.write(row, words_);
    for (Token token : tokens) set_bit(row, token);
    return {row, {}};
  }
  const std::span<Token> extra = pool_.make<Token>(mask.extra.size() + tokens.size());
  std::ranges::copy(tokens, std::ranges::copy(mask.extra, extra.begin()).out);
  return {mask.base, extra};
}

size_t Masks::bytes() const {
  return unions_.bytes() + bytes_of(visits_) + bytes_of(tokens_) + token_ids_.bytes() + pool_.bytes();
}

}  // namespace ost
