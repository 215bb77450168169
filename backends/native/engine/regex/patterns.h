// Regular expressions over characters, hash-consed, and their derivatives.
//
// The derivative of a pattern by a character matches what may follow that character. Taking
// derivatives on demand builds exactly the part of a DFA that is used, and intersection, complement
// and counted repetition need nothing more. `moves` gives the derivatives by all characters at once.
//
// Assertions. A pattern is a set of pairs (match, rest of the text). `Ahead(x)` matches nothing and
// requires the rest to be in x; its derivative travels in front of whatever consumes the character.
// `Behind(x)` holds the derivative of x by the text so far, so every character advances it, wherever
// it stands. `stop_condition(p)` is the language of the rests before which p may stop.
//
// Invariants
// - The constructors bring unions and intersections into one form, so a pattern has finitely many
//   derivatives, and equal ids mean equal languages (not the other way round).
// - A pattern without flags is empty only if it is kNothing. For the others `is_live` searches.
//
// The bodies of rules are patterns too, whose characters are symbols.
#pragma once

#include <optional>

#include "regex/moves.h"
#include "util/containers.h"
#include "util/meter.h"

namespace ost {

enum Pattern : Id {};

class Patterns {
 public:
  enum Kind : Id { kOr, kConcat, kSet, kRepeat, kAnd, kNot, kAhead, kBehind, kIsolated, kMultiple, kWord };
  enum Flag : uint8_t {
    kHasLogic = 1,
    kHasAhead = 2,
    kHasBehind = 4,
    kHasMultiple = 8,
    kHasAssertion = kHasAhead | kHasBehind
  };
  static constexpr Pattern kNothing{0}, kEmpty{1}, kAnyChar{2}, kAnything{3};

  explicit Patterns(Meter& meter);

  Pattern set(std::span<const CharRange> normalized);
  Pattern one(Char c);
  Pattern text(Ids chars, Pattern tail = kEmpty);
  // The same language as `text`, as one node. It suits a list of which most will never be followed.
  Pattern word(Ids chars);
  Pattern concat(Pattern head, Pattern tail);
  Pattern any_of(std::span<const Pattern> patterns);
  Pattern all_of(std::span<const Pattern> patterns);
  Pattern either(Pattern a, Pattern b) { return any_of(std::array{a, b}); }
  Pattern both(Pattern a, Pattern b) { return all_of(std::array{a, b}); }
  Pattern negate(Pattern p);
  Pattern repeat(Pattern p, uint32_t min, uint32_t max);
  Pattern ahead(Pattern p);
  Pattern behind(Pattern p);
  // p, with assertions that see only its own match.
  Pattern isolate(Pattern p);
  Pattern multiple(uint32_t modulus, uint32_t scale);

  // `texts`, or `text` followed by `tail`. Texts added this way form a trie.
  Pattern with_text(Pattern texts, Ids text, Pattern tail);
  // For "x but not these few texts", x. Any other pattern is returned as it is.
  Pattern without_exceptions(Pattern p);
  // A pattern whose first `reach` derivatives are live and nullable just when p's are. It is the
  // same for all counts beyond reach.
  Pattern clamp(Pattern p, uint32_t reach);
  // p with its larger maxima lowered to `few`, or else lifted, wherever a greater one can only add to what p
  // matches. A count of letters is taken as large only above the length of a long word.
  Pattern with_other_maxima(Pattern p, uint32_t few, bool lifts);
  // A set of which p can begin with any run, as its form shows: `s* x`, alone or in a union. Or kNothing.
  Pattern leading_loop(Pattern p) const;
  // Whether `next` is p but for one round fewer of a leading optional repeat, so that p includes it.
  bool is_one_round_less(Pattern p, Pattern next);
  // p with each child replaced by `change(child)`.
  template <class Change>
  Pattern rebuild(Pattern p, Change change);

  Kind kind(Pattern p) const { return Kind(keys_[p][0]); }
  // A set: first, last, first, ... A repeat: item, min, max. A word: its characters. Otherwise the children.
  Ids args(Pattern p) const { return keys_[p].subspan(1); }
  IdList<Pattern> children(Pattern p) const;
  Pattern child(Pattern p, size_t index = 0) const { return Pattern(args(p)[index]); }
  bool has(Pattern p, int flags) const { return facts_[p].flags & flags; }
  // Whether p matches the empty text with nothing after it.
  bool nullable(Pattern p) const { return facts_[p].nullable; }
  bool has_count(Pattern p) const { return facts_[p].max_count > 1; }
  // A lower bound.
  uint32_t min_length(Pattern p) const { return facts_[p].min_length; }

  Moves<Pattern> moves(Pattern p);
  Pattern derive(Pattern p, Char c);
  // The derivative of p by every character that can begin `text`, or kNone if those give different ones.
  Pattern derive_by_first_of(Pattern p, Pattern text);
  Pattern stop_condition(Pattern p);
  // Whether p matches some text with nothing after it.
  bool is_live(Pattern p);
  // A short text that p matches, if there is any.
  std::optional<Text> find_text(Pattern p);

  Meter& meter() { return meter_; }
  size_t bytes() const {
    return keys_.bytes() + pool_.bytes() + facts_.bytes() + memo_.bytes() + bytes_of(advances_);
  }

 private:
  enum class Life : uint8_t { kUnknown, kLive, kDead };
  enum Memo : Id { kStopMemo, kAdvanceMemo, kClampMemo, kLoweredMemo, kLiftedMemo };
  enum Phase : Id { kBeforeSign, kAfterSign, kInteger, kAfterPoint, kFraction };
  struct Facts {
    const Move<Pattern>* moves = nullptr;
    uint32_t move_count = 0;
    uint32_t min_length = 0, max_length = 0, max_count = 0;
    uint8_t flags = 0;
    bool nullable = false;
    Life life = Life::kUnknown;
  };

  Pattern intern(Ids key);
  Pattern intern(std::initializer_list<Id> key) { return intern(Ids(key.begin(), key.size())); }
  Facts facts_of(Pattern p) const;
  Pattern with_ahead(Pattern assertion, Pattern p);
  // Calls `take` with each part of a union or an intersection, or else with p itself.
  template <class Take>
  void for_each_part(Pattern p, Kind whole, Take take) const {
    if (kind(p) != whole) return take(p);
    for (Pattern part : children(p)) take(part);
  }
  void gather_options(std::span<const Pattern> patterns);
  void join_counts();
  bool is_exception(Pattern p) const;
  // What comes first in p, and what follows that.
  Pattern head_of(Pattern p) const { return is_concat(p) ? child(p) : p; }
  Pattern tail_of(Pattern p) const { return is_concat(p) ? child(p, 1) : kEmpty; }
  bool is_concat(Pattern p) const { return p != kEmpty && kind(p) == kConcat; }
  bool is_multiple(Ids numeral) const;
  static uint32_t digits_to_multiple(Ids numeral);

  using Derivatives = std::vector<Move<Pattern>>;
  Derivatives compute_moves(Pattern p);
  Derivatives concat_moves(Pattern p);
  Derivatives repeat_moves(Pattern p);
  Derivatives multiple_moves(Pattern p);
  Derivatives intersection_moves(Pattern p);
  Derivatives union_moves(std::span<const Moves<Pattern>> parts);
  Derivatives followed_by(Moves<Pattern> heads, Pattern tail);
  Derivatives under_condition(Pattern condition, Moves<Pattern> moves);
  Moves<Pattern> advance(Pattern p);
  bool probe(Pattern intersection);
  template <class IsGoal>
  std::optional<Text> search(Pattern p, IsGoal is_goal);

  Meter& meter_;
  Interner<Pattern> keys_;
  Table<Facts> facts_;
  Pool pool_;
  IdMap memo_;
  std::vector<Moves<Pattern>> advances_;
  std::array<Pattern, 128> ascii_{};
  std::vector<Id> key_;  // Scratch for the constructors that do not recurse.
};

template <class Change>
Pattern Patterns::rebuild(Pattern p, Change change) {
  Meter::Nested nested(meter_);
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
