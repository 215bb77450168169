// Derivatives of patterns, and the search for a text that one matches. See patterns.h.
#include "regex/patterns.h"
#include "util/search.h"

namespace ost {
namespace {

constexpr size_t kProbeTries = 64;

}  // namespace

Moves<Pattern> Patterns::moves(Pattern p) {
  if (!facts_[p].moves) {
    Meter::Nested nested(meter_);
    Moves<Pattern> kept;
    const Pattern head = head_of(p), tail = tail_of(p);
    if (kind(head) == kSet && args(head).size() == 2 && args(head)[0] > 0 &&
        args(head)[1] != kCharCount - 1 && !has(tail, kHasBehind)) {
      // Most patterns are the tail of a literal.
      const Ids range = args(head);
      kept = pool_.copy(
          std::array<Move<Pattern>, 3>{{{0, kNothing}, {range[0], tail}, {range[1] + 1, kNothing}}});
    } else {
      kept = pool_.copy(compute_moves(p));
    }
    facts_[p].moves = kept.data();
    facts_[p].move_count = uint32_t(kept.size());
    meter_.charge(2 + kept.size() / 2);
  }
  return {facts_[p].moves, facts_[p].move_count};
}

Pattern Patterns::derive(Pattern p, Char c) {
  const Moves<Pattern> all = moves(p);
  return all[move_index(all, c)].target;
}

Pattern Patterns::derive_by_first_of(Pattern p, Pattern text) {
  const Moves<Pattern> firsts = moves(text), all = moves(p);
  meter_.charge(firsts.size() / 8);
  Pattern common = kNone;
  for (size_t i = 0; i < firsts.size(); ++i) {
    if (firsts[i].target == kNothing) continue;
    const size_t piece = move_index(all, firsts[i].first);
    if (last_of(all, piece) < last_of(firsts, i) || (common != kNone && common != all[piece].target))
      return kNone;
    common = all[piece].target;
  }
  return common;
}

Patterns::Derivatives Patterns::compute_moves(Pattern p) {
  const Ids a = args(p);
  Derivatives result{{0, kNothing}};
  switch (kind(p)) {
    case kSet:
      for (size_t i = 0; i < a.size(); i += 2) {
        add_move(result, a[i], kEmpty);
        if (a[i + 1] != kCharCount - 1) add_move(result, a[i + 1] + 1, kNothing);
      }
      return result;
    case kWord:
      add_move(result, a[0], word(a.subspan(1)));
      if (a[0] != kCharCount - 1) add_move(result, a[0] + 1, kNothing);
      return result;
    case kOr: {
      std::vector<Moves<Pattern>> parts;
      parts.reserve(a.size());
      for (Pattern option : children(p)) parts.push_back(moves(option));
      return union_moves(parts);
    }
    case kAnd: return intersection_moves(p);
    case kNot: return map_moves(moves(child(p)), [&](Pattern target) { return negate(target); });
    case kIsolated: return map_moves(moves(child(p)), [&](Pattern target) { return isolate(target); });
    case kConcat: return p == kEmpty ? result : concat_moves(p);
    case kRepeat: return repeat_moves(p);
    case kMultiple: return multiple_moves(p);
    default: return result;
  }
}

Patterns::Derivatives Patterns::followed_by(Moves<Pattern> heads, Pattern tail) {
  if (!has(tail, kHasBehind)) return map_moves(heads, [&](Pattern head) { return concat(head, tail); });
  return zip(heads, advance(tail), [&](Pattern head, Pattern advanced) { return concat(head, advanced); });
}

// `moves`, where the text from here on must also be in `condition`.
Patterns::Derivatives Patterns::under_condition(Pattern condition, Moves<Pattern> moves) {
  return zip(this->moves(condition), moves,
             [&](Pattern left, Pattern target) { return concat(ahead(left), target); });
}

Patterns::Derivatives Patterns::concat_moves(Pattern p) {
  std::vector<Derivatives> parts;
  for (Pattern skipped = kAnything; skipped != kNothing && p != kEmpty;) {
    const Pattern head = head_of(p);
    p = tail_of(p);
    parts.push_back(followed_by(moves(head), p));
    if (skipped != kAnything) parts.back() = under_condition(skipped, parts.back());
    meter_.charge(parts.back().size());
    skipped = both(skipped, stop_condition(head));
  }
  if (parts.size() == 1) return std::move(parts[0]);
  return union_moves(std::vector<Moves<Pattern>>(parts.begin(), parts.end()));
}

Patterns::Derivatives Patterns::repeat_moves(Pattern p) {
  const Pattern item = child(p);
  const uint32_t min = args(p)[1], max = args(p)[2] - (args(p)[2] != kUnbounded);
  Derivatives result = followed_by(moves(item), repeat(item, min - (min > 0), max));
  if (min <= 1 || stop_condition(item) == kNothing) return result;
  // An assertion lets the item match nothing here, which can use up the whole minimum.
  const Derivatives shortened =
      under_condition(stop_condition(item), followed_by(moves(item), repeat(item, 0, max)));
  return union_moves(std::array<Moves<Pattern>, 2>{result, shortened});
}

Patterns::Derivatives Patterns::multiple_moves(Pattern p) {
  const Id modulus = args(p)[0], places = args(p)[1], remainder = args(p)[2], phase = args(p)[3];
  Derivatives result{{0, kNothing}};
  const auto add = [&](Char c, Pattern target) {
    add_move(result, c, target);
    add_move(result, c + 1, kNothing);
  };
  // Once no decimal place is left, a remainder can never go away.
  const auto in_fraction = [&](Id places_left, Id left_over, Phase next) {
    return places_left == 0 && left_over != 0 ? kNothing
                                              : intern({kMultiple, modulus, places_left, left_over, next});
  };
  if (phase == kBeforeSign) add('-', intern({kMultiple, modulus, places, 0, kAfterSign}));
  if (phase == kInteger) add('.', in_fraction(places, remainder, kAfterPoint));
  if (phase >= kAfterPoint && places == 0) {
    add('0', in_fraction(0, remainder, kFraction));
    return result;
  }
  for (Id digit = 0; digit < 10; ++digit) {
    const Id next = Id((uint64_t(remainder) * 10 + digit) % modulus);
    add('0' + digit, phase >= kAfterPoint ? in_fraction(places - 1, next, kFraction)
                                          : intern({kMultiple, modulus, places, next, kInteger}));
  }
  return result;
}

// One sweep over the characters, so that no intersection of only some of the parts is built.
Patterns::Derivatives Patterns::intersection_moves(Pattern p) {
  std::vector<Moves<Pattern>> parts;
  for (Pattern part : children(p)) parts.push_back(moves(part));
  // A class such as \w alternates hundreds of times between the same two targets.
  std::array<std::pair<std::vector<Pattern>, Pattern>, 2> recent;
  std::vector<Pattern> targets(parts.size());
  Derivatives result;
  for (Char at = 0, next; at != kCharCount; at = next) {
    next = kCharCount;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (last_of(parts[i], 0) < at) parts[i] = parts[i].subspan(1);
      targets[i] = parts[i][0].target;
      next = std::min(next, last_of(parts[i], 0) + 1);
    }
    std::swap(recent[0], recent[1]);
    if (recent[0].first != targets) {
      recent[0].first = targets;
      recent[0].second = all_of(targets);
    }
    add_move(result, at, recent[0].second);
  }
  meter_.charge(result.size() * parts.size() / 8);
  return result;
}

// One sweep over the characters, so that a union of thousands of words costs no more than sorting them.
Patterns::Derivatives Patterns::union_moves(std::span<const Moves<Pattern>> parts) {
  struct Stretch {
    Char first, end;
    Pattern target;
  };
  std::vector<Stretch> waiting, open;
  for (Moves<Pattern> part : parts) {
    for (size_t i = 0; i < part.size(); ++i) {
      const Char end = i + 1 < part.size() ? part[i + 1].first : kNone;
      if (part[i].target != kNothing) waiting.push_back({part[i].first, end, part[i].target});
    }
  }
  meter_.charge(2 * waiting.size());
  std::ranges::sort(waiting, std::greater{}, &Stretch::first);
  Derivatives result;
  std::vector<Pattern> targets;
  for (Char at = 0; at != kNone;) {
    std::erase_if(open, [&](const Stretch& stretch) { return stretch.end <= at; });
    for (; !waiting.empty() && waiting.back().first == at; waiting.pop_back()) open.push_back(waiting.back());
    Char next = waiting.empty() ? kNone : waiting.back().first;
    targets.clear();
    for (const Stretch& stretch : open) {
      targets.push_back(stretch.target);
      next = std::min(next, stretch.end);
    }
    add_move(result, at, targets.empty() ? kNothing : any_of(targets));
    at = next;
  }
  return result;
}

// What p becomes when a character is read in front of it: only its look-behinds change.
Moves<Pattern> Patterns::advance(Pattern p) {
  return advances_[memo_.memo({kAdvanceMemo, p}, [&] {
    Meter::Nested nested(meter_);
    Derivatives result{{0, p}};
    if (kind(p) == kBehind) {
      result = map_moves(moves(child(p)), [&](Pattern target) { return behind(target); });
    } else if (has(p, kHasBehind)) {
      std::vector<Move<Id>> pieces{{0, 0}};
      Id count = 0;
      for (Pattern child : children(p)) pieces = zip(pieces, advance(child), [&](Id, Id) { return count++; });
      result = map_moves(pieces, [&](Id piece) {
        const Char c = std::ranges::find(pieces, piece, &Move<Id>::target)->first;
        return rebuild(p,
                       [&](Pattern child) { return advance(child)[move_index(advance(child), c)].target; });
      });
    }
    meter_.charge(result.size());
    advances_.push_back(pool_.copy(result));
    return Id(advances_.size() - 1);
  })];
}

Pattern Patterns::stop_condition(Pattern p) {
  if (!has(p, kHasAhead)) return nullable(p) ? kAnything : kNothing;
  if (min_length(p) > 0) return kNothing;
  if (kind(p) == kAhead) return child(p);
  return memo_.memo({kStopMemo, p}, [&] {
    Meter::Nested nested(meter_);
    std::vector<Pattern> conditions;
    for (Pattern child : children(p)) conditions.push_back(stop_condition(child));
    if (kind(p) == kOr) return any_of(conditions);
    if (kind(p) == kNot) return negate(conditions[0]);
    return kind(p) == kRepeat && args(p)[1] == 0 ? kAnything : all_of(conditions);
  });
}

// Tries a few short texts on the parts of an intersection, and says whether all match one. It builds no
// derivative of the intersection, which may have millions. Each character is chosen for the part that is
// furthest from its end. A negation has no such way to go, so it only judges.
bool Patterns::probe(Pattern intersection) {
  const auto distance = [&](Pattern p) {
    return nullable(p) || kind(p) == kNot ? 0 : std::max(1u, min_length(p));
  };
  const auto priority = [&](Pattern p) { return std::pair(distance(p), has(p, kHasMultiple)); };
  std::vector<Pattern> parts;  // Their derivatives by each beginning of the text.
  append(parts, children(intersection));
  const size_t count = parts.size();
  size_t tries = 0;
  const auto extend = [&](const auto& self, size_t first) -> bool {
    const auto here = std::span(parts).subspan(first);
    const Pattern leader = std::ranges::max(here, {}, priority);
    if (distance(leader) == 0) return std::ranges::all_of(here, [&](Pattern part) { return nullable(part); });
    if (distance(leader) > kProbeTries) return false;
    const Moves<Pattern> ways = moves(leader);
    meter_.charge(1 + count / 4 + ways.size() / 16);
    uint32_t least = kUnbounded;
    for (const Move<Pattern> way : ways) least = std::min(least, distance(way.target));
    for (const bool is_nearest : {true, false}) {
      for (const auto [c, target] : ways) {
        if (target == kNothing || (distance(target) == least) != is_nearest) continue;
        if (++tries > kProbeTries) return false;
        parts.resize(first + count);
        for (size_t i = first; i < first + count && parts.back() != kNothing; ++i)
          parts.push_back(derive(parts[i], c));
        if (parts.back() != kNothing && self(self, first + count)) return true;
      }
    }
    return false;
  };
  return extend(extend, 0);
}

// Goes for the derivative that may end soonest, until it meets one for which `is_goal` holds, and returns
// the text that leads there. Notes which derivatives it has proved live or dead.
template <class IsGoal>
std::optional<Text> Patterns::search(Pattern p, IsGoal is_goal) {
  Search<Move<Pattern>, uint32_t> search;  // Each derivative, with the character that led to it.
  IdMap seen;
  seen.add({p});
  search.offer(kNone, {0, p}, 0);
  for (Id index = search.take(); index != kNone; index = search.take()) {
    for (const Move<Pattern> move : moves(search[index].target)) {
      meter_.charge();
      const Facts& next = facts_[move.target];
      if (move.target == kNothing || next.life == Life::kDead || !seen.add({move.target})) continue;
      const Id reached = search.offer(index, move, ~std::max(1u, next.min_length));
      if (!is_goal(next)) continue;
      Text text;
      for (const auto [c, derivative] : search.path(reached)) {
        facts_[derivative].life = Life::kLive;
        text.push_back(c);
      }
      text.erase(text.begin());
      return text;
    }
  }
  for (Id index = 0; index < search.size(); ++index) facts_[search[index].target].life = Life::kDead;
  return {};
}

std::optional<Text> Patterns::find_text(Pattern p) {
  if (nullable(p)) return Text{};
  return search(p, [](const Facts& facts) { return facts.nullable; });
}

bool Patterns::is_live(Pattern p) {
  if (facts_[p].flags == 0 || nullable(p)) return p != kNothing;
  if (facts_[p].life == Life::kUnknown) {
    Meter::Nested nested(meter_);
    const auto live = [&](Pattern child) { return is_live(child); };
    bool found;
    if (kind(p) == kOr) {
      found = std::ranges::any_of(children(p), live);
    } else if (!has(p, kHasAssertion) && (kind(p) == kConcat || kind(p) == kRepeat)) {
      found = std::ranges::all_of(children(p), live);
    } else {
      const auto is_known_live = [](const Facts& facts) {
        return facts.nullable || facts.flags == 0 || facts.life == Life::kLive;
      };
      found = without_exceptions(p) == kAnything || (kind(p) == kAnd && probe(p)) || search(p, is_known_live);
    }
    facts_[p].life = found ? Life::kLive : Life::kDead;
  }
  return facts_[p].life == Life::kLive;
}

}  // namespace ost
