// The lexer's states between characters, and its boundaries. Bytes are in byte_edges.cpp.
#include "lexer/lexer.h"

namespace ost {
namespace {

constexpr size_t kFewMoves = 8;  // Too few for `zip` to save anything.
}  // namespace

Lexer::Lexer(Patterns& patterns) : patterns_(patterns), meter_(patterns.meter()) {
  lists_.intern(Ids{});
  intern_bytes({});
  boundaries_.intern({Patterns::kAnything, kEmptyList});
  keys_.intern({kNone});
  facts_.push_back({.expanded = true});
}

Id Lexer::intern_bytes(const ByteSet& bytes) {
  if (!byte_sets_.empty() && bytes == byte_sets_[last_byte_set_]) return last_byte_set_;
  const Id id = byte_set_keys_.intern(std::bit_cast<std::array<Id, 8>>(bytes.words));
  if (id == byte_sets_.size()) byte_sets_.push_back(bytes);
  return last_byte_set_ = id;
}

LexerMode Lexer::mode(Encoding encoding, const ByteSet& follow, std::span<const Boundary> exits,
                      const ByteSet& beyond) {
  return modes_.intern({Id(encoding), intern_bytes(follow), exits.empty() ? kEmptyList : lists_.intern(exits),
                        beyond.any() ? intern_bytes(beyond) : 0});
}

Lexer::Mode Lexer::mode_of(LexerState state) const {
  const Ids mode = modes_[LexerMode(keys_[state][1])];
  return {Encoding(mode[0]), mode[1], mode[2], mode[3]};
}

bool Lexer::in_json_string(LexerState state) const {
  return keys_[state][0] <= kBody && mode_of(state).encoding == Encoding::kJsonString;
}

bool Lexer::escapes(LexerState state) const {
  return keys_[state][0] <= kBody && has_escapes(mode_of(state).encoding);
}

bool Lexer::can_end_within(LexerState state, uint32_t bytes) {
  if (exit(state) != kNone || bytes == 0) return exit(state) != kNone;
  return memo_.memo({kEndsMemo, state, bytes}, [&]() -> Id {
    return std::ranges::any_of(edges(state),
                               [&](Edge edge) { return can_end_within(edge.target, bytes - 1); });
  });
}

bool Lexer::is_any_json_string(LexerState state) const {
  return in_json_string(state) && keys_[state][2] == Patterns::kAnything;
}

LexerState Lexer::intern(Ids key) {
  const LexerState state = keys_.intern(key);
  if (state == facts_.size()) facts_.push_back({});
  // The meter can stop this halfway. The state then has no user yet, and the next one starts again.
  if (!facts_[state].knows_exit) {
    meter_.charge(2 + key.size() / 4);
    if (key[0] == kBody || key[0] == kClosed) set_exit(state);
    facts_[state].knows_exit = true;
  }
  return state;
}

void Lexer::set_exit(LexerState state) {
  const Ids key = keys_[state];
  const Mode mode = mode_of(state);
  Boundary boundary = kFree;
  Id follow = mode.follow;
  if (is_in_context(mode.encoding)) {
    const Pattern rest = patterns_.stop_condition(pattern(state));
    if (!patterns_.is_live(rest)) return;
    boundary = boundaries_.intern({rest, key[3]});
    if (mode.exits != kEmptyList && !std::ranges::binary_search(lists_[mode.exits], boundary)) return;
    follow = memo_.memo({kFollowMemo, rest, key[1]}, [&] {
      const Moves<Pattern> moves = patterns_.moves(rest);
      ByteSet first;
      for (size_t i = 0; i < moves.size(); ++i) {
        if (moves[i].target != Patterns::kNothing)
          first.add(lead_of(moves[i].first), lead_of(last_of(moves, i)));
      }
      if (has_escapes(mode.encoding) && first.any()) first.add('\\');
      if (patterns_.nullable(rest)) first |= byte_sets_[mode.beyond];
      return intern_bytes(first & byte_sets_[mode.follow]);
    });
  } else if (key[0] == kBody &&
             (mode.encoding == Encoding::kJsonString || !patterns_.nullable(pattern(state)))) {
    return;
  }
  facts_[state].exit = boundary;
  facts_[state].follow = follow;
}

LexerState Lexer::body(LexerMode mode, Pattern pattern, Id context) {
  if (pattern == Patterns::kNothing) return kDead;
  const Ids how = modes_[mode];
  const bool sees_rest = is_in_context(Encoding(how[0])) && patterns_.has(pattern, Patterns::kHasAhead);
  if (!patterns_.is_live(sees_rest ? patterns_.concat(pattern, Patterns::kAnything) : pattern)) return kDead;
  if (how[2] != kEmptyList) {
    const LexerState unrestricted =
        intern({kBody, modes_.intern({how[0], how[1], kEmptyList, how[3]}), pattern, context});
    const auto allowed = [&](Boundary exit) { return std::ranges::binary_search(lists_[how[2]], exit); };
    if (!std::ranges::any_of(exits_from(unrestricted), allowed)) return kDead;
  }
  return intern({kBody, mode, pattern, context});
}

Boundary Lexer::first_boundary(std::span<const Pattern> behinds) {
  std::vector<Id> context;  // Each look-behind, followed by the derivative of its pattern.
  for (Pattern behind : behinds) context.insert(context.end(), {behind, patterns_.args(behind)[0]});
  return boundaries_.intern({Patterns::kAnything, lists_.intern(context)});
}

Pattern Lexer::in_context(Pattern pattern, Ids context) {
  if (!patterns_.has(pattern, Patterns::kHasBehind)) return pattern;
  meter_.charge(1 + context.size());
  for (size_t i = 0; i < context.size(); i += 2) {
    if (context[i] == pattern) return patterns_.behind(Pattern(context[i + 1]));
  }
  return patterns_.rebuild(pattern, [&](Pattern child) { return in_context(child, context); });
}

LexerState Lexer::start(Pattern pattern, LexerMode mode, Boundary boundary) {
  if (Encoding(modes_[mode][0]) == Encoding::kJsonString) {
    return patterns_.is_live(pattern) ? intern({kOpen, mode, pattern, kEmptyList}) : kDead;
  }
  if (Encoding(modes_[mode][0]) == Encoding::kToken) return reference(pattern, mode);
  if (boundary == kFree) return body(mode, pattern, kEmptyList);
  const Id context = boundaries_[boundary][1];
  pattern = in_context(pattern, lists_[context]);
  // Most boundaries say nothing about most terminals, which then keep their usual state and its splits. Most
  // of the time the first character tells, and no derivative has to be built.
  if (patterns_.min_length(pattern) > 0) {
    const Pattern verdict = patterns_.derive_by_first_of(condition(boundary), pattern);
    if (verdict == Patterns::kNothing) return kDead;
    if (verdict == Patterns::kAnything) return body(mode, pattern, context);
  }
  const Pattern restricted = patterns_.concat(patterns_.ahead(condition(boundary)), pattern);
  const bool alike = std::ranges::equal(patterns_.moves(restricted), patterns_.moves(pattern));
  return body(mode, alike ? pattern : restricted, context);
}

std::vector<Move<Id>> Lexer::context_moves(Id context) {
  const IdList<Pattern> pairs{lists_[context]};
  std::vector<Move<Id>> moves{{0, kEmptyList}};
  for (size_t i = 0; i < pairs.size(); i += 2) {
    moves = zip(moves, patterns_.moves(pairs[i + 1]), [&](Id list, Pattern derivative) {
      std::vector<Id> longer(lists_[list].begin(), lists_[list].end());
      longer.insert(longer.end(), {pairs[i], derivative});
      return lists_.intern(longer);
    });
  }
  return moves;
}

StateMoves Lexer::body_moves(LexerState state, std::vector<StateMove>& moves) {
  const LexerMode mode{keys_[state][1]};
  const Id context = keys_[state][3];
  const Moves<Pattern> derivatives = patterns_.moves(pattern(state));
  meter_.charge(1 + derivatives.size() / 4);
  if (context != kEmptyList || derivatives.size() > kFewMoves) {
    moves = zip(derivatives, context_moves(context),
                [&](Pattern next, Id list) { return body(mode, next, list); });
  } else {
    moves.clear();
    for (const auto move : derivatives) add_move(moves, move.first, body(mode, move.target, kEmptyList));
  }
  return moves;
}

StateMoves Lexer::char_moves(LexerState state) { return body_moves(state, moves_); }

// The boundaries that a state can reach, its own included.
IdList<Boundary> Lexer::exits_from(LexerState state) {
  return {lists_[memo_.memo({kReachMemo, state}, [&] {
    std::vector<Boundary> found;
    std::vector<StateMove> moves;
    IdMap seen;
    for (std::vector<LexerState> pending{state}; !pending.empty();) {
      const LexerState at = pending.back();
      pending.pop_back();
      if (const Id known = memo_.find({kReachMemo, at}); known != kNone) {
        append(found, IdList<Boundary>{lists_[known]});
      } else if (keys_[at][3] == kEmptyList && !patterns_.has(pattern(at), Patterns::kHasAhead)) {
        found.push_back(kFree);
      } else {
        if (exit(at) != kNone) found.push_back(exit(at));
        for (const StateMove move : body_moves(at, moves)) {
          if (move.target != kDead && seen.add({move.target})) pending.push_back(move.target);
        }
      }
    }
    sort_unique(found);
    return lists_.intern(found);
  })]};
}

IdList<Boundary> Lexer::exits(LexerState state) {
  if (state == kDead) return {};
  if (is_literal(state)) return {lists_[lists_.intern({kFree})]};
  return {lists_[memo_.memo({kExitsMemo, state}, [&] {
    std::vector<Boundary> found;
    std::vector<StateMove> moves;
    for (const StateMove move : body_moves(state, moves)) {
      if (move.target != kDead) append(found, exits_from(move.target));
    }
    sort_unique(found);
    return lists_.intern(found);
  })]};
}

LexerState Lexer::with_pattern(LexerState state, Pattern pattern) {
  const Ids key = keys_[state];
  return pattern == key[2] ? state : intern({key[0], key[1], pattern, key[3]});
}

LexerState Lexer::clamp(LexerState state, uint32_t reach) {
  if (keys_[state][0] > kBody || mode_of(state).exits != kEmptyList) return state;
  return with_pattern(state, patterns_.clamp(pattern(state), reach));
}

std::pair<LexerState, LexerState> Lexer::with_extreme_counts(LexerState state, uint32_t few) {
  if (keys_[state][0] > kBody || mode_of(state).exits != kEmptyList) return {state, state};
  // With a remainder in it, a pattern seldom comes again with only another count.
  if (patterns_.has(pattern(state), Patterns::kHasMultiple)) return {state, state};
  const Pattern least = patterns_.with_other_maxima(pattern(state), few, false);
  if (least == pattern(state)) return {state, state};
  if (!patterns_.is_live(least)) return {kDead, state};
  return {with_pattern(state, least),
          with_pattern(state, patterns_.with_other_maxima(pattern(state), few, true))};
}

LexerState Lexer::without_exceptions(LexerState state) {
  return in_json_string(state) ? with_pattern(state, patterns_.without_exceptions(pattern(state))) : state;
}

size_t Lexer::bytes() const {
  return keys_.bytes() + modes_.bytes() + boundaries_.bytes() + lists_.bytes() + byte_set_keys_.bytes() +
         facts_.bytes() + bytes_of(byte_sets_) + bytes_of(wide_edges_) + memo_.bytes() + pool_.bytes();
}

}  // namespace ost
