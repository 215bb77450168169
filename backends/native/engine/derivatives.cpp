// Derivatives of patterns, and the search that proves one non-empty. See patterns.h.
#include <queue>

#include "patterns.h"

namespace ost {
namespace {

template <class Change>
std::vector<Move> map_moves(Moves moves, Change change) {
  static constexpr Move kConstant{0, 0};
  return zip(moves, Moves(&kConstant, 1), [&](Id target, Id) { return change(target); });
}

}  // namespace

Moves Patterns::moves(Pattern p) {
  if (!facts_[p].moves) {
    Work::Nested nested(work_);
    Moves kept;
    const Pattern head = is_concat(p) ? args(p)[0] : p;
    const Pattern tail = head == p ? kEmpty : args(p)[1];
    if (kind(head) == kSet && args(head).size() == 2 && args(head)[0] > 0 &&
        args(head)[1] != kCharCount - 1 && !has(tail, kHasBehind)) {
      // Most patterns are the tail of a literal.
      const Ids range = args(head);
      kept = pool_.copy(std::array<Move, 3>{{{0, kNothing}, {range[0], tail}, {range[1] + 1, kNothing}}});
    } else {
      kept = pool_.copy(compute_moves(p));
    }
    facts_[p].moves = kept.data();
    facts_[p].move_count = uint32_t(kept.size());
    work_.charge(2 + kept.size() / 2);
  }
  return {facts_[p].moves, facts_[p].move_count};
}

Pattern Patterns::derive(Pattern p, Char c) {
  const Moves all = moves(p);
  return all[move_index(all, c)].target;
}

std::vector<Move> Patterns::compute_moves(Pattern p) {
  const Ids a = args(p);
  std::vector<Move> result{{0, kNothing}};
  switch (kind(p)) {
    case kSet:
      for (size_t i = 0; i < a.size(); i += 2) {
        add_move(result, a[i], kEmpty);
        if (a[i + 1] != kCharCount - 1) add_move(result, a[i + 1] + 1, kNothing);
      }
      return result;
    case kOr: {
      std::vector<Moves> parts;
      parts.reserve(a.size());
      for (Pattern option : a) parts.push_back(moves(option));
      return union_moves(parts);
    }
    case kAnd:
      result[0].target = kAnything;
      for (Pattern part : a) result = zip(result, moves(part), [&](Id x, Id y) { return both(x, y); });
      return result;
    case kNot: return map_moves(moves(a[0]), [&](Id target) { return negate(target); });
    case kIsolated: return map_moves(moves(a[0]), [&](Id target) { return isolate(target); });
    case kConcat: return p == kEmpty ? result : concat_moves(p);
    case kRepeat: return repeat_moves(p);
    case kMultiple: return multiple_moves(p);
    default: return result;
  }
}

std::vector<Move> Patterns::followed_by(Moves heads, Pattern tail) {
  if (!has(tail, kHasBehind)) return map_moves(heads, [&](Id head) { return concat(head, tail); });
  return zip(heads, advance(tail), [&](Id head, Id advanced) { return concat(head, advanced); });
}

// `moves`, where the text from here on must also be in `guard`.
std::vector<Move> Patterns::under_guard(Pattern guard, Moves moves) {
  return zip(this->moves(guard), moves, [&](Id left, Id target) { return concat(ahead(left), target); });
}

std::vector<Move> Patterns::concat_moves(Pattern p) {
  std::vector<std::vector<Move>> parts;
  for (Pattern skipped = kAnything; skipped != kNothing && p != kEmpty;) {
    const Pattern head = is_concat(p) ? args(p)[0] : p;
    p = head == p ? kEmpty : args(p)[1];
    parts.push_back(followed_by(moves(head), p));
    if (skipped != kAnything) parts.back() = under_guard(skipped, parts.back());
    work_.charge(parts.back().size());
    skipped = both(skipped, guard(head));
  }
  if (parts.size() == 1) return std::move(parts[0]);
  return union_moves(std::vector<Moves>(parts.begin(), parts.end()));
}

std::vector<Move> Patterns::repeat_moves(Pattern p) {
  const Pattern item = args(p)[0];
  const uint32_t min = args(p)[1], max = args(p)[2] - (args(p)[2] != kUnbounded);
  std::vector<Move> result = followed_by(moves(item), repeat(item, min - (min > 0), max));
  if (min <= 1 || guard(item) == kNothing) return result;
  // An assertion lets the item match nothing here, which can use up the whole minimum.
  const std::vector<Move> shortened =
      under_guard(guard(item), followed_by(moves(item), repeat(item, 0, max)));
  return union_moves(std::array<Moves, 2>{result, shortened});
}

std::vector<Move> Patterns::multiple_moves(Pattern p) {
  const Id modulus = args(p)[0], places = args(p)[1], remainder = args(p)[2], phase = args(p)[3];
  std::vector<Move> result{{0, kNothing}};
  const auto add = [&](Char c, Pattern target) {
    add_move(result, c, target);
    add_move(result, c + 1, kNothing);
  };
  if (phase == kBeforeSign) add('-', intern({kMultiple, modulus, places, 0, kAfterSign}));
  if (phase == kInteger) add('.', intern({kMultiple, modulus, places, remainder, kAfterPoint}));
  if (phase >= kAfterPoint && places == 0) {
    add('0', intern({kMultiple, modulus, 0, remainder, kFraction}));
    return result;
  }
  for (Id digit = 0; digit < 10; ++digit) {
    const Id next = Id((uint64_t(remainder) * 10 + digit) % modulus);
    add('0' + digit, phase >= kAfterPoint ? intern({kMultiple, modulus, places - 1, next, kFraction})
                                          : intern({kMultiple, modulus, places, next, kInteger}));
  }
  return result;
}

// One sweep over the characters, so that a union of thousands of words costs no more than sorting them.
std::vector<Move> Patterns::union_moves(std::span<const Moves> parts) {
  struct Stretch {
    Char first, end;
    Pattern target;
  };
  std::vector<Stretch> waiting, open;
  for (Moves part : parts) {
    for (size_t i = 0; i < part.size(); ++i) {
      const Char end = i + 1 < part.size() ? part[i + 1].first : kNone;
      if (part[i].target != kNothing) waiting.push_back({part[i].first, end, part[i].target});
    }
  }
  work_.charge(2 * waiting.size());
  std::ranges::sort(waiting, std::greater{}, &Stretch::first);
  std::vector<Move> result;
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
Moves Patterns::advance(Pattern p) {
  return advances_[memo_.memo({kAdvanceMemo, p}, [&] {
    Work::Nested nested(work_);
    std::vector<Move> result{{0, p}};
    if (kind(p) == kBehind) {
      result = map_moves(moves(args(p)[0]), [&](Id target) { return behind(target); });
    } else if (has(p, kHasBehind)) {
      std::vector<Move> pieces{{0, 0}};
      Id count = 0;
      for (Pattern child : children(p)) pieces = zip(pieces, advance(child), [&](Id, Id) { return count++; });
      result = map_moves(pieces, [&](Id piece) {
        const Char c = std::ranges::find(pieces, piece, &Move::target)->first;
        return rebuild(p,
                       [&](Pattern child) { return advance(child)[move_index(advance(child), c)].target; });
      });
    }
    work_.charge(result.size());
    advances_.push_back(pool_.copy(result));
    return Id(advances_.size() - 1);
  })];
}

Pattern Patterns::guard(Pattern p) {
  if (!has(p, kHasAhead)) return nullable(p) ? kAnything : kNothing;
  if (min_length(p) > 0) return kNothing;
  if (kind(p) == kAhead) return args(p)[0];
  return memo_.memo({kGuardMemo, p}, [&] {
    Work::Nested nested(work_);
    std::vector<Pattern> guards;
    for (Pattern child : children(p)) guards.push_back(guard(child));
    if (kind(p) == kOr) return any_of(guards);
    if (kind(p) == kNot) return negate(guards[0]);
    return kind(p) == kRepeat && args(p)[1] == 0 ? kAnything : all_of(guards);
  });
}

bool Patterns::is_live(Pattern p) {
  if (facts_[p].flags == 0 || nullable(p)) return p != kNothing;
  if (facts_[p].life == Life::kUnknown) {
    Work::Nested nested(work_);
    const auto live = [&](Pattern child) { return is_live(child); };
    bool found;
    if (kind(p) == kOr) {
      found = std::ranges::any_of(args(p), live);
    } else if (!has(p, kHasAssertion) && (kind(p) == kConcat || kind(p) == kRepeat)) {
      found = std::ranges::all_of(children(p), live);
    } else {
      found = without_exceptions(p) == kAnything || search_life(p);
    }
    facts_[p].life = found ? Life::kLive : Life::kDead;
  }
  return facts_[p].life == Life::kLive;
}

// Goes for the derivative that may end soonest, and among equals for the newest, so that a long
// minimum costs one path and not the whole product.
bool Patterns::search_life(Pattern p) {
  std::vector<std::array<Id, 2>> found{{p, kNone}};  // A derivative, and the index of its parent.
  std::priority_queue<std::pair<uint32_t, Id>> frontier;
  IdMap seen;
  seen.add({p});
  for (frontier.push({0, 0}); !frontier.empty();) {
    const Id index = frontier.top().second;
    frontier.pop();
    for (const Move move : moves(found[index][0])) {
      work_.charge();
      const Facts& next = facts_[move.target];
      if (move.target == kNothing || next.life == Life::kDead || !seen.add({move.target})) continue;
      if (next.nullable || next.flags == 0 || next.life == Life::kLive) {
        for (Id at = index; at != kNone; at = found[at][1]) facts_[found[at][0]].life = Life::kLive;
        return true;
      }
      frontier.push({~next.min_length, Id(found.size())});
      found.push_back({move.target, index});
    }
  }
  for (const auto& [dead, parent] : found) facts_[dead].life = Life::kDead;
  return false;
}

}  // namespace ost
