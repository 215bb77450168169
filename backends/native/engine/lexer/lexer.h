// One lazy DFA over bytes for the terminals of every grammar.
//
// A state between characters is a pattern. The other states read one encoded character: UTF-8, or the
// escapes of a JSON string. They are interned by where they lead, so `\u00` exists once however many
// patterns pass through it.
//
// A terminal that looks past its own end leaves a *boundary*: a condition that the rest of the text must
// match, and a context that holds the look-behinds of the grammar, advanced to this point. The next
// terminal starts under that boundary. Without assertions the boundary is always kFree.
//
// Invariant: every state but kDead can still finish its terminal, at a boundary that its mode allows.
#pragma once

#include "regex/patterns.h"
#include "util/bits.h"

namespace ost {

// As in grammar/ir.py.
enum class Encoding : Id { kPlain, kJsonString, kInContext, kEscaped, kEscapedInContext, kToken };
constexpr bool is_in_context(Encoding encoding) {
  return encoding == Encoding::kInContext || encoding == Encoding::kEscapedInContext;
}
constexpr bool has_escapes(Encoding encoding) {
  return encoding == Encoding::kJsonString || encoding == Encoding::kEscaped ||
         encoding == Encoding::kEscapedInContext;
}

enum LexerState : Id {};
enum LexerMode : Id {};
enum Boundary : Id {};
using StateMove = Move<LexerState>;
using StateMoves = Moves<LexerState>;

struct Edge {
  uint8_t first, last;
  LexerState target;
};
using Edges = std::span<const Edge>;

class Lexer {
 public:
  static constexpr LexerState kDead{0};
  static constexpr Boundary kFree{0};

  explicit Lexer(Patterns& patterns);

  // How a terminal is read. `follow` holds the bytes that can come after it. `exits`, unless empty,
  // lists in order the only boundaries at which it may end. `beyond` holds the bytes that can come next
  // where its assertions see the end of the text.
  LexerMode mode(Encoding encoding, const ByteSet& follow, std::span<const Boundary> exits = {},
                 const ByteSet& beyond = {});
  // The boundary at the start of a text, for a grammar with these `Behind` patterns.
  Boundary first_boundary(std::span<const Pattern> behinds);
  LexerState start(Pattern pattern, LexerMode mode, Boundary boundary);

  // The start of a terminal that is one text, and not empty. Most terminals are, so their states need no
  // patterns: they are made at once, in a row. kNone if the boundary has a say beyond the first character.
  LexerState start_literal(Ids text, LexerMode mode, Boundary boundary);
  // Whether the state is within such a text. It then has one edge, on one byte.
  bool is_literal(LexerState state) const { return facts_[state].is_literal; }

  Edges edges(LexerState state) {
    if (!facts_[state].expanded) expand(state);
    return {facts_[state].edges, facts_[state].edge_count};
  }
  LexerState step(LexerState state, uint8_t byte) {
    if (const LexerState* table = facts_[state].table) return table[byte];
    return step_without_table(state, byte);
  }

  // The boundary at which the terminal can end here, or kNone.
  Boundary exit(LexerState state) const { return facts_[state].exit; }
  // The bytes that can come after the terminal if it ends here.
  const ByteSet& follow(LexerState state) const { return byte_sets_[facts_[state].follow]; }
  bool may_end_text(Boundary boundary) const { return patterns_.nullable(condition(boundary)); }
  // Every boundary at which the terminal can end after at least one more character, in order.
  IdList<Boundary> exits(LexerState state);

  bool between_chars(LexerState state) const { return keys_[state][0] == kBody; }

  // A lower bound on the characters that the terminal still needs, or nothing inside a character.
  std::optional<uint32_t> min_length(LexerState state) const {
    if (keys_[state][0] > kClosed) return {};
    return keys_[state][0] == kClosed ? 0 : patterns_.min_length(pattern(state));
  }
  // What the terminal still has to match, or kNone inside a character and after the closing quote.
  Pattern pattern(LexerState state) const {
    return keys_[state][0] <= kBody ? Pattern(keys_[state][2]) : kNone;
  }
  // Whether the terminal can end after at most so many more bytes.
  bool can_end_within(LexerState state, uint32_t bytes);
  bool in_json_string(LexerState state) const;
  // Whether characters are written as in a JSON string, which need not begin or end with this terminal.
  bool escapes(LexerState state) const;
  // For a state between characters, the state after each character.
  StateMoves char_moves(LexerState state);

  // For a state between characters: the moves of a set of which it plainly takes any run. It may be empty.
  Moves<Pattern> loop_moves(LexerState state) {
    return patterns_.moves(patterns_.leading_loop(pattern(state)));
  }

  // A state that behaves alike for `reach` bytes, and is shared by all counts beyond them.
  LexerState clamp(LexerState state, uint32_t reach);
  // The state with its larger maxima lowered to `few`, which may be kDead, and with those lifted. Both
  // are `state` if it has none to change.
  std::pair<LexerState, LexerState> with_extreme_counts(LexerState state, uint32_t few);
  // For "a JSON string but not these few texts", the state without the exception. Otherwise `state`.
  LexerState without_exceptions(LexerState state);
  bool is_any_json_string(LexerState state) const;

  size_t bytes() const;

 private:
  // The first id of a state's key; then come
  enum Kind : Id {
    kOpen,          // mode, pattern, context: before the opening quote
    kBody,          // mode, pattern, context
    kClosed,        // mode: after the closing quote, or a reference
    kLiteral,       // mode, the characters of the whole text
    kEscape,        // the body state: after a backslash
    kUnicode,       // the body state: after \u
    kByte,          // a byte, its target
    kHex,           // digits to come, then moves on their value
    kContinuation,  // the same, for the continuation bytes of UTF-8
  };
  static constexpr Id kEmptyList = 0;
  enum Memo : Id { kExitsMemo, kReachMemo, kWideMemo, kFollowMemo, kEndsMemo };
  struct Facts {
    const Edge* edges = nullptr;
    const LexerState* table = nullptr;
    Boundary exit = kNone;
    Id follow = 0;
    uint16_t edge_count = 0;
    uint8_t steps_taken = 0;
    bool expanded = false, knows_exit = false, is_literal = false;
  };
  struct Mode {
    Encoding encoding;
    Id follow, exits, beyond;
  };

  LexerState intern(Ids key);
  LexerState intern(std::initializer_list<Id> key) { return intern(Ids(key.begin(), key.size())); }
  Id intern_bytes(const ByteSet& bytes);
  Mode mode_of(LexerState state) const;
  Pattern condition(Boundary boundary) const { return Pattern(boundaries_[boundary][0]); }
  LexerState body(LexerMode mode, Pattern pattern, Id context);
  LexerState with_pattern(LexerState state, Pattern pattern);
  void set_exit(LexerState state);
  Pattern in_context(Pattern pattern, Ids context);
  std::vector<Move<Id>> context_moves(Id context);
  IdList<Boundary> exits_from(LexerState state);

  LexerState step_without_table(LexerState state, uint8_t byte);
  void expand(LexerState state);
  StateMoves body_moves(LexerState state, std::vector<StateMove>& moves);
  void add_body_edges(LexerState state, std::vector<Edge>& edges);
  Edges wide_edges(StateMoves moves);
  void add_escape_edges(LexerState body, std::vector<Edge>& edges);
  LexerState reference(Pattern ids, LexerMode mode);
  LexerState unicode_digits(LexerState body);
  LexerState digits(Kind kind, Id count, StateMoves moves);
  void add_digit_edges(Ids key, std::vector<Edge>& edges);

  Patterns& patterns_;
  Meter& meter_;
  Interner<LexerState> keys_;
  Interner<LexerMode> modes_;
  Interner<Boundary> boundaries_;
  Interner<> lists_, byte_set_keys_;
  Table<Facts> facts_;
  std::vector<ByteSet> byte_sets_;
  Id last_byte_set_ = 0;
  std::vector<Edges> wide_edges_;
  IdMap memo_;
  Pool pool_;
  std::vector<StateMove> moves_;  // Scratch.
  std::vector<Id> key_;           // Scratch.
  std::vector<Edge> edges_;       // Scratch.
};

}  // namespace ost
