// Two caches of a fixed size, which all the grammars on a lexicon share. A new entry replaces an old one.
#pragma once

#include "json_tier/parse.h"
#include "vocabulary/lexicon.h"

namespace ost::tier {

struct Split {
  TokenSet stay = kNoTokens;
  Leftover rest = kNone;  // There is one at most, since no terminal of the tier looks ahead.
  Ids list{};             // The tokens that stay, unless they are a dense set.
};

// A mask is a dozen splits, and the same few hundred serve nearly all of JSON. Here each is half a cache
// line. In the lexicon's own tables it is five loads away from its tokens.
class RecentSplits {
 public:
  explicit RecentSplits(Lexicon& lexicon) : lexicon_(lexicon) {}

  const Split& find(Leftover leftover, LexerState state) {
    const uint64_t key = uint64_t(leftover) << 32 | state;
    Entry& entry = entries_[key * 0x9E3779B97F4A7C15 >> (64 - kBits)];
    if (entry.key != key) [[unlikely]]
      replace(entry, leftover, state);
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

  [[gnu::noinline]] void replace(Entry& entry, Leftover leftover, LexerState state) {
    entry = {uint64_t(leftover) << 32 | state, flatten(lexicon_.splitter.split(leftover, state))};
  }

  Lexicon& lexicon_;
  alignas(sizeof(Entry)) std::array<Entry, 1 << kBits> entries_;
};

// The items of an array pass through the same states, and so do the requests for one schema.
class RecentMasks {
 public:
  // Null if there is none.
  const Parse::Allowed* find(const Content& state) const {
    const Entry& entry = entries_[state.key().a & (entries_.size() - 1)];
    return entry.allowed.is_known && entry.state == state ? &entry.allowed : nullptr;
  }
  void put(const Content& state, const Parse::Allowed& allowed) {
    if (allowed.lists.size() * sizeof(Ids) + allowed.extra.size() * sizeof(Token) > kLargestMask) return;
    // It starts small, for the sake of a lexicon that serves one text.
    if (++puts_ == entries_.size() / 2 && entries_.size() < kMostEntries) {
      entries_ = std::vector<Entry>(8 * entries_.size());
      bytes_ = 0;
    }
    Entry& entry = entries_[state.key().a & (entries_.size() - 1)];
    bytes_ -= entry.allowed.bytes();
    entry.allowed = allowed;
    entry.state = state;
    bytes_ += entry.allowed.bytes();
  }
  size_t bytes() const { return bytes_of(entries_) + bytes_; }

 private:
  static constexpr size_t kMostEntries = 4096, kLargestMask = 4 << 10;
  struct Entry {
    Content state;
    Parse::Allowed allowed;
  };

  std::vector<Entry> entries_{64};
  size_t puts_ = 0, bytes_ = 0;
};

}  // namespace ost::tier
