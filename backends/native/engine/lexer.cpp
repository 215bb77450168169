// The lexer's states between characters, and its boundaries. Bytes are in spelling.cpp.
#include "lexer.h"

namespace ost {
namespace {
constexpr Id kEmptyList = 0;
}

Lexer::Lexer(Patterns& patterns) : patterns_(patterns), work_(patterns.work()) {
  lists_.intern(Ids{});
  intern_bytes({});
  boundaries_.intern({Patterns::kAnything, kEmptyList});
  keys_.intern({kNone});
  facts_.push_back({.expanded = true});
}

Id Lexer::intern_bytes(const ByteSet& bytes) {
  const Id id = byte_set_keys_.intern(std::bit_cast<std::array<Id, 8>>(bytes.words));
  if (id == byte_sets_.size()) byte_sets_.push_back(bytes);
  return id;
}

Id Lexer::mode(Spelling spelling, const ByteSet& follow, Ids exits) {
  return modes_.intern({Id(spelling), intern_bytes(follow), lists_.intern(exits)});
}

Lexer::Mode Lexer::mode_of(State state) const {
  const Ids mode = modes_[keys_[state][1]];
  return {Spelling(mode[0]), mode[1], mode[2]};
}

bool Lexer::in_json_string(State state) const {
  return keys_[state][0] <= kBody && mode_of(state).spelling == Spelling::kJsonString;
}

bool Lexer::is_any_json_string(State state) const {
  return in_json_string(state) && keys_[state][2] == Patterns::kAnything;
}

State Lexer::intern(Ids key) {
  const State state = keys_.intern(key);
  if (state == facts_.size()) {
    facts_.emplace_back();
    work_.charge(2 + key.size() / 4);
    if (key[0] == kBody || key[0] == kClosed) set_exit(state);
  }
  return state;
}

void Lexer::set_exit(State state) {
  const Ids key = keys_[state];
  const Mode mode = mode_of(state);
  Boundary boundary = kFree;
  Id follow = mode.follow;
  if (mode.spelling == Spelling::kInContext) {
    const Pattern guard = patterns_.guard(key[2]);
    if (!patterns_.is_live(guard)) return;
    boundary = boundaries_.intern({guard, key[3]});
    if (mode.exits != kEmptyList && !std::ranges::binary_search(lists_[mode.exits], boundary)) return;
    follow = memo_.memo({kFollowMemo, guard, follow}, [&] {
      const Moves moves = patterns_.moves(guard);
      ByteSet first;
      for (size_t i = 0; i < moves.size(); ++i) {
        if (moves[i].target != Patterns::kNothing)
          first.add(lead_of(moves[i].first), lead_of(last_of(moves, i)));
      }
      return intern_bytes(first & byte_sets_[mode.follow]);
    });
  } else if (key[0] == kBody && (mode.spelling == Spelling::kJsonString || !patterns_.nullable(key[2]))) {
    return;
  }
  facts_[state].exit = boundary;
  facts_[state].follow = follow;
}

State Lexer::body(Id mode, Pattern pattern, Id context) {
  if (pattern == Patterns::kNothing) return kDead;
  const Ids how = modes_[mode];
  const bool sees_rest =
      Spelling(how[0]) == Spelling::kInContext && patterns_.has(pattern, Patterns::kHasAhead);
  if (!patterns_.is_live(sees_rest ? patterns_.concat(pattern, Patterns::kAnything) : pattern)) return kDead;
  if (how[2] != kEmptyList) {
    const State unrestricted = intern({kBody, modes_.intern({how[0], how[1], kEmptyList}), pattern, context});
    const auto allowed = [&](Boundary exit) { return std::ranges::binary_search(lists_[how[2]], exit); };
    if (!std::ranges::any_of(exits_from(unrestricted), allowed)) return kDead;
  }
  return intern({kBody, mode, pattern, context});
}

Boundary Lexer::first_boundary(Ids behinds) {
  std::vector<Id> context;  // Each look-behind, followed by the derivative of its pattern.
  for (Pattern behind : behinds) context.insert(context.end(), {behind, patterns_.args(behind)[0]});
  return boundaries_.intern({Patterns::kAnything, lists_.intern(context)});
}

uint64_t Lexer::fingerprint(Boundary boundary) const {
  const Ids context = lists_[boundaries_[boundary][1]];
  uint64_t sum = patterns_.fingerprint(boundaries_[boundary][0]);
  for (size_t i = 0; i < context.size(); i += 2) {
    sum +=
        Fingerprint{}.add(patterns_.fingerprint(context[i])).add(patterns_.fingerprint(context[i + 1])).value;
  }
  return sum;
}

Pattern Lexer::in_context(Pattern pattern, Ids context) {
  if (!patterns_.has(pattern, Patterns::kHasBehind)) return pattern;
  work_.charge(1 + context.size());
  for (size_t i = 0; i < context.size(); i += 2) {
    if (context[i] == pattern) return patterns_.behind(context[i + 1]);
  }
  return patterns_.rebuild(pattern, [&](Pattern child) { return in_context(child, context); });
}

State Lexer::start(Pattern pattern, Id mode, Boundary boundary) {
  if (Spelling(modes_[mode][0]) == Spelling::kJsonString) {
    return patterns_.is_live(pattern) ? intern({kOpen, mode, pattern, kEmptyList}) : kDead;
  }
  if (boundary == kFree) return body(mode, pattern, kEmptyList);
  const Pattern guard = boundaries_[boundary][0];
  const Id context = boundaries_[boundary][1];
  pattern = in_context(pattern, lists_[context]);
  const Pattern guarded = patterns_.concat(patterns_.ahead(guard), pattern);
  // Most guards say nothing about most terminals, which then keep their usual state and its splits.
  const bool alike = std::ranges::equal(patterns_.moves(guarded), patterns_.moves(pattern));
  return body(mode, alike ? pattern : guarded, context);
}

std::vector<Move> Lexer::context_moves(Id context) {
  const Ids pairs = lists_[context];
  std::vector<Move> moves{{0, kEmptyList}};
  for (size_t i = 0; i < pairs.size(); i += 2) {
    moves = zip(moves, patterns_.moves(pairs[i + 1]), [&](Id list, Pattern derivative) {
      std::vector<Id> longer(lists_[list].begin(), lists_[list].end());
      longer.insert(longer.end(), {pairs[i], derivative});
      return lists_.intern(longer);
    });
  }
  return moves;
}

Moves Lexer::body_moves(State state, std::vector<Move>& moves) {
  const Id mode = keys_[state][1], context = keys_[state][3];
  const Moves derivatives = patterns_.moves(keys_[state][2]);
  work_.charge(1 + derivatives.size() / 4);
  if (context != kEmptyList || derivatives.size() > 8) {
    moves = zip(derivatives, context_moves(context),
                [&](Pattern next, Id list) { return body(mode, next, list); });
  } else {
    moves.clear();
    for (const Move move : derivatives) add_move(moves, move.first, body(mode, move.target, kEmptyList));
  }
  return moves;
}

Moves Lexer::char_moves(State state) { return body_moves(state, moves_); }

// The boundaries that a state can reach, its own included.
Ids Lexer::exits_from(State state) {
  return lists_[memo_.memo({kReachMemo, state}, [&] {
    std::vector<Boundary> found;
    std::vector<Move> moves;
    IdMap seen;
    for (std::vector<State> pending{state}; !pending.empty();) {
      const State at = pending.back();
      pending.pop_back();
      if (const Id known = memo_.find({kReachMemo, at}); known != kNone) {
        found.insert(found.end(), lists_[known].begin(), lists_[known].end());
      } else if (keys_[at][3] == kEmptyList && !patterns_.has(keys_[at][2], Patterns::kHasAhead)) {
        found.push_back(kFree);
      } else {
        if (exit(at) != kNone) found.push_back(exit(at));
        for (const Move move : body_moves(at, moves)) {
          if (move.target != kDead && seen.add({move.target})) pending.push_back(move.target);
        }
      }
    }
    sort_unique(found);
    return lists_.intern(found);
  })];
}

Ids Lexer::exits(State state) {
  if (state == kDead) return {};
  return lists_[memo_.memo({kExitsMemo, state}, [&] {
    std::vector<Boundary> found;
    std::vector<Move> moves;
    for (const Move move : body_moves(state, moves)) {
      if (move.target != kDead) std::ranges::copy(exits_from(move.target), std::back_inserter(found));
    }
    sort_unique(found);
    return lists_.intern(found);
  })];
}

State Lexer::with_pattern(State state, Pattern pattern) {
  const Ids key = keys_[state];
  return pattern == key[2] ? state : intern({key[0], key[1], pattern, key[3]});
}

State Lexer::clamp(State state, uint32_t reach) {
  if (keys_[state][0] > kBody || mode_of(state).exits != kEmptyList) return state;
  return with_pattern(state, patterns_.clamp(keys_[state][2], reach));
}

State Lexer::without_exceptions(State state) {
  return in_json_string(state) ? with_pattern(state, patterns_.without_exceptions(keys_[state][2])) : state;
}

size_t Lexer::bytes() const {
  return keys_.bytes() + modes_.bytes() + boundaries_.bytes() + lists_.bytes() + byte_set_keys_.bytes() +
         bytes_of(facts_) + bytes_of(byte_sets_) + bytes_of(wide_edges_) + memo_.bytes() + pool_.bytes();
}

}  // namespace ost
