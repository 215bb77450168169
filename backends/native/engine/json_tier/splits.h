// The splits that were used last, each in half a cache line.
//
// A mask is a dozen splits, and the same few hundred serve nearly all of JSON. In the lexicon's own tables
// each is five loads away from its tokens.
#pragma once

#include "vocabulary/lexicon.h"

namespace ost::tier {

struct Split {
  TokenSet stay = kNoTokens;
  Leftover rest = kNone;  // There is one at most, since no terminal of the tier looks ahead.
  Ids list{};             // The tokens that stay, unless they are a dense set.
};

class RecentSplits {
 public:
  explicit RecentSplits(Lexicon& lexicon) : lexicon_(lexicon) {}

  Split find(Leftover leftover, LexerState state) {
    const uint64_t key = uint64_t(leftover) << 32 | state;
    Entry& entry = entries_[key * 0x9E3779B97F4A7C15 >> (64 - kBits)];
    if (entry.key != key) [[unlikely]]
      entry = {key, flatten(lexicon_.splitter.split(leftover, state))};
    return entry.split;
  }
  Split flatten(const Splitter::Split& split) const {
    return {split.stay, split.exits.empty() ? kNone : split.exits[0].leftover,
            form_of(split.stay) == kList ? lexicon_.token_sets[split.stay] : Ids{}};
  }

 private:
  static constexpr int kBits = 10;
  struct Entry {
    uint64_t key = UINT64_MAX;
    Split split;
  };

  Lexicon& lexicon_;
  alignas(sizeof(Entry)) std::array<Entry, 1 << kBits> entries_;
};

}  // namespace ost::tier
