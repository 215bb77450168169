// One lazy DFA over bytes for the terminals of every grammar.
//
// A state between characters is a pattern. The other states spell one character: UTF-8, or the
// escapes of a JSON string. They are interned by where they lead, so `\u00` exists once however many
// patterns pass through it.
//
// A terminal that looks past its own end leaves a *boundary*: a guard that the rest of the text must
// match, and a context that holds the look-behinds of the grammar, advanced to this place. The next
// terminal starts under that boundary. Without assertions the boundary is always kFree.
//
// Invariant: every state but kDead can still finish its terminal, at a boundary that its mode allows.
#pragma once

#include "patterns.h"

namespace ost {

// As in grammar/ir.py.
enum class Spelling : Id { kPlain, kJsonString, kInContext };

using State = Id;
using Boundary = Id;

struct Edge {
  uint8_t first, last;
  State target;
};
using Edges = std::span<const Edge>;

class Lexer {
 public:
  static constexpr State kDead = 0;
  static constexpr Boundary kFree = 0;

  explicit Lexer(Patterns& patterns);

  // How a terminal is read. `follow` holds the bytes that can come after it. `exits`, unless empty,
  // lists in order the only boundaries at which it may end.
  Id mode(Spelling spelling, const ByteSet& follow, Ids exits = {});
  // The boundary at the start of a text, for a grammar with these `Behind` patterns.
  Boundary first_boundary(Ids behinds);
  State start(Pattern pattern, Id mode, Boundary boundary);

  Edges edges(State state) {
    if (!facts_[state].expanded) expand(state);
    return {facts_[state].edges, facts_[state].edge_count};
  }
  State step(State state, uint8_t byte) {
    if (const State* table = facts_[state].table) return table[byte];
    return step_without_table(state, byte);
  }

  // The boundary at which the terminal can end here, or kNone.
  Boundary exit(State state) const { return facts_[state].exit; }
  // The bytes that can come after the terminal if it ends here.
  const ByteSet& follow(State state) const { return byte_sets_[facts_[state].follow]; }
  bool may_end_text(Boundary boundary) const { return patterns_.nullable(boundaries_[boundary][0]); }
  uint64_t fingerprint(Boundary boundary) const;
  // Every boundary at which the terminal can end after at least one more character, in order.
  Ids exits(State state);

  bool between_chars(State state) const { return keys_[state][0] == kBody; }

  // A lower bound on the characters that the terminal still needs, or kNone inside a character.
  uint32_t min_length(State state) const {
    return keys_[state][0] <= kBody     ? patterns_.min_length(keys_[state][2])
           : keys_[state][0] == kClosed ? 0
                                        : kNone;
  }
  bool in_json_string(State state) const;
  // For a state between characters, the state after each character.
  Moves char_moves(State state);

  // A state that behaves alike for `reach` bytes, and is shared by all counts beyond them.
  State clamp(State state, uint32_t reach);
  // For "a JSON string but not these few words", the state without the exception. Otherwise `state`.
  State without_exceptions(State state);
  bool is_any_json_string(State state) const;

  size_t bytes() const;

 private:
  // The first id of a state's key; then come
  enum Kind : Id {
    kOpen,          // mode, pattern, context: before the opening quote
    kBody,          // mode, pattern, context
    kClosed,        // mode: after the closing quote
    kEscape,        // the body state: after a backslash
    kUnicode,       // the body state: after \u
    kByte,          // a byte, its target
    kHex,           // digits to come, then moves on their value
    kContinuation,  // the same, for the continuation bytes of UTF-8
  };
  enum Memo : Id { kExitsMemo, kReachMemo, kWideMemo, kFollowMemo };
  struct Facts {
    const Edge* edges = nullptr;
    const State* table = nullptr;
    Boundary exit = kNone;
    Id follow = 0;
    uint16_t edge_count = 0;
    uint8_t heat = 0;
    bool expanded = false;
  };
  struct Mode {
    Spelling spelling;
    Id follow, exits;
  };

  State intern(Ids key);
  State intern(std::initializer_list<Id> key) { return intern(Ids(key.begin(), key.size())); }
  Id intern_bytes(const ByteSet& bytes);
  Mode mode_of(State state) const;
  State body(Id mode, Pattern pattern, Id context);
  State with_pattern(State state, Pattern pattern);
  void set_exit(State state);
  Pattern in_context(Pattern pattern, Ids context);
  std::vector<Move> context_moves(Id context);
  Ids exits_from(State state);

  State step_without_table(State state, uint8_t byte);
  void expand(State state);
  Moves body_moves(State state, std::vector<Move>& moves);
  void add_body_edges(State state, std::vector<Edge>& edges);
  Edges wide_edges(Moves moves);
  void add_escape_edges(State body, std::vector<Edge>& edges);
  State unicode_digits(State body);
  State digits(Kind kind, Id count, Moves moves);
  void add_digit_edges(Ids key, std::vector<Edge>& edges);

  Patterns& patterns_;
  Work& work_;
  Interner keys_, modes_, boundaries_, lists_, byte_set_keys_;
  std::vector<Facts> facts_;
  std::vector<ByteSet> byte_sets_;
  std::vector<Edges> wide_edges_;
  IdMap memo_;
  Pool pool_;
  std::vector<Move> moves_;  // Scratch.
  std::vector<Edge> edges_;  // Scratch.
};

}  // namespace ost
