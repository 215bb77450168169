// Regular expressions over characters, hash-consed, and their derivatives.
//
// The derivative of a pattern by a character matches what may follow that character. Taking
// derivatives on demand builds exactly the part of a DFA that is used, and intersection, complement
// and counted repetition need nothing more. `moves` gives the derivatives by all characters at once.
//
// Assertions. A pattern is a set of pairs (match, rest of the text). `Ahead(x)` matches nothing and
// requires the rest to be in x; its derivative travels in front of whatever consumes the character.
// `Behind(x)` holds the derivative of x by the text so far, so every character advances it, wherever
// it stands. `guard(p)` is the language of the rests before which p may stop.
//
// Invariants
// - The constructors bring unions and intersections into one form, so a pattern has finitely many
//   derivatives, and equal ids mean equal languages (not the other way round).
// - A pattern without flags is empty only if it is kNothing. For the others `is_live` searches.
//
// The bodies of rules are patterns too, whose characters are symbols.
#pragma once

#include "chars.h"
#include "containers.h"

namespace ost {

using Pattern = Id;

// One piece of a function from characters: it holds from `first` up to the next piece's `first`.
struct Move {
  Char first;
  Id target;
  bool operator==(const Move&) const = default;
};
using Moves = std::span<const Move>;

inline void add_move(std::vector<Move>& moves, Char first, Id target) {
  if (!moves.empty() && moves.back().first == first) moves.pop_back();
  if (moves.empty() || moves.back().target != target) moves.push_back({first, target});
}
inline size_t move_index(Moves moves, Char c) {
  return std::ranges::upper_bound(moves, c, {}, &Move::first) - moves.begin() - 1;
}
inline Char last_of(Moves moves, size_t i) {
  return (i + 1 < moves.size() ? moves[i + 1].first : kCharCount) - 1;
}

// Combines two functions from characters, piece by piece.
template <class Combine>
std::vector<Move> zip(Moves a, Moves b, Combine combine) {
  std::vector<Move> moves;
  moves.reserve(a.size() + b.size());
  // A class such as \w alternates hundreds of times between the same two targets.
  std::array<std::array<Id, 3>, 2> recent{{{kNone, kNone, kNone}, {kNone, kNone, kNone}}};
  for (size_t i = 0, j = 0;;) {
    const Id x = a[i].target, y = b[j].target;
    std::swap(recent[0], recent[1]);
    if (recent[0][0] != x || recent[0][1] != y) recent[0] = {x, y, combine(x, y)};
    add_move(moves, std::max(a[i].first, b[j].first), recent[0][2]);
    const Char next_a = i + 1 < a.size() ? a[i + 1].first : kNone;
    const Char next_b = j + 1 < b.size() ? b[j + 1].first : kNone;
    if (next_a == kNone && next_b == kNone) return moves;
    i += next_a <= next_b;
    j += next_b <= next_a;
  }
}

class Patterns {
 public:
  enum Kind : Id { kOr, kConcat, kSet, kRepeat, kAnd, kNot, kAhead, kBehind, kIsolated, kMultiple };
  enum Flag : uint8_t {
    kHasLogic = 1,
    kHasAhead = 2,
    kHasBehind = 4,
    kHasAssertion = kHasAhead | kHasBehind
  };
  static constexpr Pattern kNothing = 0, kEmpty = 1, kAnyChar = 2, kAnything = 3;

  explicit Patterns(Work& work);

  Pattern set(std::span<const CharRange> normalized);
  Pattern one(Char c);
  Pattern text(Ids chars, Pattern tail = kEmpty);
  Pattern concat(Pattern head, Pattern tail);
  Pattern any_of(Ids patterns);
  Pattern all_of(Ids patterns);
  Pattern either(Pattern a, Pattern b) { return any_of(std::array{a, b}); }
  Pattern both(Pattern a, Pattern b) { return all_of(std::array{a, b}); }
  Pattern negate(Pattern p);
  Pattern repeat(Pattern p, uint32_t min, uint32_t max);
  Pattern ahead(Pattern p);
  Pattern behind(Pattern p);
  // p, with assertions that see only its own match.
  Pattern isolate(Pattern p);
  Pattern multiple(uint32_t modulus, uint32_t scale);

  // `words` or `word` followed by `tail`. Words added this way form a trie.
  Pattern with_word(Pattern words, Ids word, Pattern tail);
  // For "x but not these few words", x. Any other pattern is returned as it is.
  Pattern without_exceptions(Pattern p);
  // A pattern whose first `reach` derivatives are live and nullable just when p's are. It is the
  // same for all counts beyond reach.
  Pattern clamp(Pattern p, uint32_t reach);
  // Whether `next` is p but for one round fewer of a leading optional repeat, so that p includes it.
  bool is_one_round_less(Pattern p, Pattern next);
  // p with each child replaced by `change(child)`.
  template <class Change>
  Pattern rebuild(Pattern p, Change change);

  Kind kind(Pattern p) const { return Kind(keys_[p][0]); }
  // A set: first, last, first, ... A repeat: item, min, max. Otherwise the children.
  Ids args(Pattern p) const { return keys_[p].subspan(1); }
  Ids children(Pattern p) const;
  bool has(Pattern p, int flags) const { return facts_[p].flags & flags; }
  // Whether p matches the empty text with nothing after it.
  bool nullable(Pattern p) const { return facts_[p].nullable; }
  uint64_t fingerprint(Pattern p) const { return facts_[p].fingerprint; }
  // A lower bound.
  uint32_t min_length(Pattern p) const { return facts_[p].min_length; }

  Moves moves(Pattern p);
  Pattern derive(Pattern p, Char c);
  Pattern guard(Pattern p);
  // Whether p matches some text with nothing after it.
  bool is_live(Pattern p);

  Work& work() { return work_; }
  size_t bytes() const {
    return keys_.bytes() + pool_.bytes() + bytes_of(facts_) + memo_.bytes() + bytes_of(advances_);
  }

 private:
  enum class Life : uint8_t { kUnknown, kLive, kDead };
  enum Memo : Id { kGuardMemo, kAdvanceMemo, kClampMemo };
  enum Phase : Id { kBeforeSign, kAfterSign, kInteger, kAfterPoint, kFraction };
  struct Facts {
    const Move* moves = nullptr;
    uint64_t fingerprint = 0;
    uint32_t move_count = 0;
    uint32_t min_length = 0, max_length = 0, max_count = 0;
    uint8_t flags = 0;
    bool nullable = false;
    Life life = Life::kUnknown;
  };

  Pattern intern(Ids key);
  Pattern intern(std::initializer_list<Id> key) { return intern(Ids(key.begin(), key.size())); }
  Facts facts_of(Pattern p) const;
  uint64_t compute_fingerprint(Pattern p) const;
  Pattern guarded(Pattern assertion, Pattern p);
  // The options of a union, or else p itself, which must outlive the result.
  Ids options_of(const Pattern& p) const { return kind(p) == kOr ? args(p) : Ids(&p, 1); }
  void gather_options(Ids patterns);
  void join_counts();
  bool is_exception(Pattern p) const;
  bool begins_with(Pattern p, Pattern head) const {
    return p == head || (is_concat(p) && args(p)[0] == head);
  }
  bool is_concat(Pattern p) const { return p != kEmpty && kind(p) == kConcat; }
  bool is_multiple(Ids numeral) const;

  std::vector<Move> compute_moves(Pattern p);
  std::vector<Move> concat_moves(Pattern p);
  std::vector<Move> repeat_moves(Pattern p);
  std::vector<Move> multiple_moves(Pattern p);
  std::vector<Move> union_moves(std::span<const Moves> parts);
  std::vector<Move> followed_by(Moves heads, Pattern tail);
  std::vector<Move> under_guard(Pattern guard, Moves moves);
  Moves advance(Pattern p);
  bool search_life(Pattern p);

  Work& work_;
  Interner keys_;
  std::vector<Facts> facts_;
  Pool pool_;
  IdMap memo_;
  std::vector<Moves> advances_;
  std::array<Pattern, 128> ascii_{};
  std::vector<Id> key_;  // Scratch for the constructors that do not recurse.
};

template <class Change>
Pattern Patterns::rebuild(Pattern p, Change change) {
  Work::Nested nested(work_);
  std::vector<Pattern> changed;
  for (Pattern child : children(p)) changed.push_back(change(child));
  if (changed.empty()) return p;
  switch (kind(p)) {
    case kOr: return any_of(changed);
    case kAnd: return all_of(changed);
    case kConcat: return concat(changed[0], changed[1]);
    case kRepeat: return repeat(changed[0], args(p)[1], args(p)[2]);
    case kNot: return negate(changed[0]);
    case kAhead: return ahead(changed[0]);
    case kIsolated: return isolate(changed[0]);
    default: return behind(changed[0]);
  }
}

}  // namespace ost
