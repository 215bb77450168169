// The lexer's edges: how moves on characters are encoded in bytes, as UTF-8 or inside a JSON string.
#include "lexer/lexer.h"

namespace ost {
namespace {

constexpr uint8_t kStepsBeforeTable = 48;  // A state that is used this often gets a table of all bytes.

void add_edge(std::vector<Edge>& edges, unsigned first, unsigned last, LexerState target) {
  if (target == Lexer::kDead || first > last) return;
  if (!edges.empty() && edges.back().target == target && edges.back().last + 1u == first) {
    edges.back().last = uint8_t(last);
  } else {
    edges.push_back({uint8_t(first), uint8_t(last), target});
  }
}

// Appends the moves on `range`, shifted to begin at `offset`.
void add_slice(std::vector<StateMove>& slice, StateMoves moves, CharRange range, uint32_t offset) {
  for (size_t i = move_index(moves, range.first); i < moves.size() && moves[i].first <= range.last; ++i) {
    add_move(slice, std::max(moves[i].first, range.first) - range.first + offset, moves[i].target);
  }
}

}  // namespace

LexerState Lexer::start_literal(Ids text, LexerMode mode, Boundary boundary) {
  if (boundary != kFree) {
    const Pattern rest = patterns_.derive(condition(boundary), text[0]);
    if (rest == Patterns::kNothing) return kDead;
    if (rest != Patterns::kAnything || boundaries_[boundary][1] != kEmptyList) return kNone;
  }
  meter_.charge(2 + text.size() / 2);
  const LexerState end = body(mode, Patterns::kEmpty, kEmptyList);
  if (end == kDead) return end;
  key_.assign({kLiteral, mode});
  key_.insert(key_.end(), text.begin(), text.end());
  const LexerState first = keys_.intern(key_);
  if (first < facts_.size()) return first;
  const std::string bytes = encode_utf8(text);
  keys_.repeat_last(bytes.size() - 1);
  const std::span<Edge> edges = pool_.make<Edge>(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    edges[i] = {uint8_t(bytes[i]), uint8_t(bytes[i]), i + 1 < bytes.size() ? LexerState(first + i + 1) : end};
    facts_.push_back(
        {.edges = &edges[i], .edge_count = 1, .expanded = true, .knows_exit = true, .is_literal = true});
  }
  return first;
}

LexerState Lexer::step_without_table(LexerState state, uint8_t byte) {
  const Edges all = edges(state);
  if (all.size() > 2 && ++facts_[state].steps_taken == kStepsBeforeTable) {
    const std::span<LexerState> table = pool_.make<LexerState>(256);
    std::ranges::fill(table, kDead);
    for (const Edge edge : all) std::fill(&table[edge.first], &table[edge.last] + 1, edge.target);
    facts_[state].table = table.data();
    meter_.charge(32);
  }
  for (const Edge edge : all) {
    if (byte <= edge.last) return byte >= edge.first ? edge.target : kDead;
  }
  return kDead;
}

void Lexer::expand(LexerState state) {
  const Ids key = keys_[state];
  edges_.clear();
  switch (key[0]) {
    case kOpen: add_edge(edges_, '"', '"', body(LexerMode(key[1]), pattern(state), key[3])); break;
    case kBody: add_body_edges(state, edges_); break;
    case kEscape: add_escape_edges(LexerState(key[1]), edges_); break;
    case kUnicode: add_digit_edges(keys_[unicode_digits(LexerState(key[1]))], edges_); break;
    case kByte: add_edge(edges_, key[1], key[1], LexerState(key[2])); break;
    case kHex:
    case kContinuation: add_digit_edges(key, edges_); break;
    default: break;
  }
  facts_[state].edges = pool_.copy(edges_).data();
  facts_[state].edge_count = uint16_t(edges_.size());
  facts_[state].expanded = true;
  meter_.charge(1 + edges_.size() / 4);
}

void Lexer::add_body_edges(LexerState state, std::vector<Edge>& edges) {
  const StateMoves moves = char_moves(state);
  const auto add_ascii = [&](Char first, Char last) {
    for (size_t i = move_index(moves, first); i < moves.size() && moves[i].first <= last; ++i) {
      add_edge(edges, std::max(first, moves[i].first), std::min(last, last_of(moves, i)), moves[i].target);
    }
  };
  if (escapes(state)) {
    add_ascii(' ', '"' - 1);
    if (in_json_string(state) && patterns_.nullable(pattern(state)))
      add_edge(edges, '"', '"', intern({kClosed, keys_[state][1]}));
    add_ascii('"' + 1, '\\' - 1);
    if (moves.size() > 1 || moves[0].target != kDead) add_edge(edges, '\\', '\\', intern({kEscape, state}));
    add_ascii('\\' + 1, 0x7F);
  } else {
    add_ascii(0, 0x7F);
  }
  if (moves.back().first > 0x80 || moves.back().target != kDead) {
    std::ranges::copy(wide_edges(moves), std::back_inserter(edges));
  }
}

// The edges on the lead bytes of longer characters, which many states have in common.
Edges Lexer::wide_edges(StateMoves moves) {
  std::vector<Id> key;
  for (const StateMove move : moves.subspan(move_index(moves, 0x80))) {
    key.insert(key.end(), {std::max<Char>(move.first, 0x80), move.target});
  }
  return wide_edges_[memo_.memo({kWideMemo, lists_.intern(key)}, [&] {
    std::vector<Edge> edges;
    std::vector<StateMove> slice, previous;
    LexerState target = kDead;
    for (unsigned lead = 0xC2; lead <= 0xF4; ++lead, previous.swap(slice)) {
      const CharRange range = chars_of_lead(lead);
      const uint32_t first = to_code_point(range.first) - lead_base(lead);
      const uint32_t end = first + range.last - range.first + 1;
      slice.assign(1, {0, kDead});
      add_slice(slice, moves, range, first);
      if (end < 1u << 6 * continuations(lead)) add_move(slice, end, kDead);
      if (slice != previous || continuations(lead) != continuations(lead - 1))
        target = digits(kContinuation, continuations(lead), slice);
      add_edge(edges, lead, lead, target);
    }
    wide_edges_.push_back(pool_.copy(edges));
    return Id(wide_edges_.size() - 1);
  })];
}

void Lexer::add_escape_edges(LexerState body, std::vector<Edge>& edges) {
  const StateMoves moves = char_moves(body);
  for (const auto& [letter, c] : kJsonEscapes)
    add_edge(edges, letter, letter, moves[move_index(moves, c)].target);
  add_edge(edges, 'u', 'u', intern({kUnicode, body}));
}

// The four digits after \u. A high surrogate leads on to a second escape, for the low one.
LexerState Lexer::unicode_digits(LexerState body) {
  const StateMoves moves = char_moves(body);
  std::vector<StateMove> units, low;
  add_slice(units, moves, {0, 0xD7FF}, 0);
  for (uint32_t high = 0; high < 0x400;) {
    const Char first = to_char(0x10000 + (high << 10));
    low.assign(1, {0, kDead});
    add_slice(low, moves, {first, first + 0x3FF}, 0xDC00);
    add_move(low, 0xE000, kDead);
    LexerState next = digits(kHex, 4, low);
    if (next != kDead) next = intern({kByte, '\\', intern({kByte, 'u', next})});
    add_move(units, 0xD800 + high, next);
    high += std::max(1u, (last_of(moves, move_index(moves, first)) + 1 - first) >> 10);
  }
  add_move(units, 0xDC00, kDead);
  add_slice(units, moves, {to_char(0xE000), to_char(0xFFFF)}, 0xE000);
  return digits(kHex, 4, units);
}

// The characters of `ids` are the ids of tokens.
LexerState Lexer::reference(Pattern ids, LexerMode mode) {
  const LexerState end = intern({kClosed, mode});
  std::vector<StateMove> moves =
      map_moves(patterns_.moves(ids), [&](Pattern rest) { return patterns_.nullable(rest) ? end : kDead; });
  add_move(moves, kCharCount, kDead);
  const LexerState first_digit = digits(kContinuation, kReferenceDigits, moves);
  return first_digit == kDead ? kDead : intern({kByte, kReferenceLead, first_digit});
}

LexerState Lexer::digits(Kind kind, Id count, StateMoves moves) {
  if (count == 0 || (moves.size() == 1 && moves[0].target == kDead)) return moves[0].target;
  std::vector<Id> key{kind, count};
  for (const StateMove move : moves) key.insert(key.end(), {move.first, move.target});
  return intern(key);
}

void Lexer::add_digit_edges(Ids key, std::vector<Edge>& edges) {
  const Kind kind = Kind(key[0]);
  const unsigned bits = kind == kHex ? 4 : 6, shift = bits * (key[1] - 1);
  std::vector<StateMove> moves, slice, previous;
  for (size_t i = 2; i < key.size(); i += 2) moves.push_back({key[i], LexerState(key[i + 1])});
  std::array<LexerState, 64> targets{};
  for (unsigned digit = 0; digit < 1u << bits; ++digit, previous.swap(slice)) {
    slice.clear();
    add_slice(slice, moves, {digit << shift, ((digit + 1) << shift) - 1}, 0);
    targets[digit] = slice == previous ? targets[digit - 1] : digits(kind, key[1] - 1, slice);
  }
  const auto add_run = [&](unsigned byte, unsigned digit, unsigned count) {
    for (unsigned i = 0; i < count; ++i) add_edge(edges, byte + i, byte + i, targets[digit + i]);
  };
  if (kind == kContinuation) return add_run(0x80, 0, 64);
  add_run('0', 0, 10);
  add_run('A', 10, 6);
  add_run('a', 10, 6);
}

}  // namespace ost
