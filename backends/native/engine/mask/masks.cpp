#include "mask/masks.h"

#include <utility>

namespace ost {
namespace {

// A mask gets a bitmap of its own once it has an extra token for every so many words: setting those
// bits would take longer than the copy.
constexpr size_t kWordsPerExtra = 4, kAlwaysExtra = 8;

}  // namespace

TokenSet Masks::unite(std::vector<TokenSet>& sets, size_t from) {
  sort_unique(sets, from);
  auto parts = std::span(sets).subspan(from);
  if (!parts.empty() && parts[0] == kNoTokens) parts = parts.subspan(1);
  const TokenSet united = parts.empty()       ? kNoTokens
                          : parts.size() == 1 ? parts[0]
                                              : token_set(kUnion, unions_.intern(parts));
  sets.resize(from);
  return united;
}

TokenSet Masks::unchecked(TokenSet set) {
  return set == kNoTokens ? set : token_set(kUnchecked, unions_.intern({set}));
}

// Adds to `leaves` the lists and bitmaps that `set` is a union of, a few perhaps twice. If `unchecked` is
// given, the parts that are marked so go there instead, unopened.
void Masks::gather(TokenSet set, std::vector<TokenSet>& leaves, std::vector<TokenSet>* unchecked) {
  visits_.resize(unions_.size());
  ++visit_;
  std::array<TokenSet, 512> recent{};  // To catch nearly all repeats is much quicker than to sort.
  for (pending_.assign(1, set); !pending_.empty();) {
    set = pending_.back();
    pending_.pop_back();
    if (form_of(set) == kList || form_of(set) == kDense) {
      if (std::exchange(recent[mix(0, set) % recent.size()], set) != set) leaves.push_back(set);
    } else if (form_of(set) == kUnchecked && unchecked) {
      unchecked->push_back(set);
    } else if (std::exchange(visits_[index_of(set)], visit_) != visit_) {
      append(pending_, parts(set));
    }
  }
  meter_.charge(leaves.size());
}

// The bitmaps merge into one, which many masks share. The lists give the tokens that it lacks.
Masks::Tokens Masks::compute_tokens(TokenSet set) {
  std::vector<TokenSet> unchecked;
  leaves_.clear();
  dense_.clear();
  extra_.clear();
  gather(set, leaves_, &unchecked);
  for (TokenSet leaf : leaves_) {
    if (form_of(leaf) == kDense) dense_.push_back(leaf);
  }
  sort_unique(dense_);
  Tokens result;
  const Id* base = result.mask.base =
      dense_.empty() ? nullptr : token_sets_[token_sets_.merge(dense_)].data();
  for (TokenSet leaf : leaves_) {
    if (form_of(leaf) == kDense) continue;
    for (Token token : IdList<Token>{token_sets_[leaf]}) {
      if (!base || !has_bit(base, token)) extra_.push_back(token);
    }
  }
  meter_.charge(extra_.size() / 8);
  result.mask = with_tokens(result.mask, extra_);
  if (unchecked.empty()) return result;

  leaves_.clear();
  extra_.clear();
  gather(unite(unchecked, 0), leaves_, nullptr);
  for (TokenSet leaf : leaves_) token_sets_.append_to(extra_, leaf);
  sort_unique(extra_);
  result.unchecked = pool_.copy(extra_);
  return result;
}

Masks::Tokens Masks::tokens(TokenSet set) {
  return tokens_[token_ids_.memo({set}, [&] {
    tokens_.push_back(compute_tokens(set));
    return Id(tokens_.size() - 1);
  })];
}

Mask Masks::with_tokens(Mask mask, std::span<const Token> tokens) {
  if (tokens.empty()) return mask;
  if (mask.extra.size() + tokens.size() > std::max<size_t>(kAlwaysExtra, words_ / kWordsPerExtra)) {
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
