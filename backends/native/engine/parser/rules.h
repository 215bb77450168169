// The right-hand sides of the rules, as automata over symbols that are built as far as they are used.
//
// A *dot* is a state of one: what a dotted rule is to a textbook Earley parser. For a regular body it
// is a derivative, so counted repetition costs nothing. For an object it is the progress through its
// members. It also holds the values that distinct terminals have taken, and such a terminal appears
// on its edges with those values subtracted. So the parser knows nothing of counts or uniqueness.
//
// Invariant: every edge leaves a way to finish the rule.
#pragma once

#include "grammar/lookahead.h"
#include "grammar/members.h"
#include "vocabulary/lexicon.h"

namespace ost {

enum Dot : Id {};
// A terminal or a rule at one use: its node, with its goal and the values that it may no longer take.
enum Symbol : Id {};
// The bytes of a distinct terminal so far. kNone stands for any other terminal, or for bytes not known.
enum Lexeme : Id {};

class Rules {
 public:
  static constexpr Lexeme kEmptyLexeme{0};
  // A terminal with max_tokens can always end within so many bytes: the rest of a character, and one more.
  static constexpr uint32_t kBytesToEnd = 4;

  // Where a symbol or a dot stands, as to the scopes of the look-ahead analysis.
  enum Entry : uint8_t { kOutside, kInside, kFirstInScope };
  struct SymbolFacts {
    Node node;
    Pattern used;  // What a distinct terminal may no longer be.
    Goal goal;
    LexerState start = kNone;  // At a free boundary, once known.
    int16_t first_byte;        // If there is only one; otherwise -1.
    Entry entry;
    uint32_t max_tokens;
    bool is_rule, is_nullable, is_distinct, is_ignored;
    bool ends_text;  // It is an end-of-sequence token.
  };
  struct DotEdge {
    Symbol symbol;
    Id choice;  // A derivative, a phase, a member, or a fragment of a key with kIsFragment set.
  };
  struct DotFacts {
    std::span<const DotEdge> edges;
    bool expanded = false, accepts = false, has_nullable_edge = false;
    // Whether a distinct terminal of this rule can run out of values. If so, a value that was just taken
    // can close off an edge here, or part of its terminal.
    bool can_run_out = false;
  };

  Rules(const Grammar& grammar, Lexicon& lexicon);

  const Grammar& grammar() const { return grammar_; }
  Lookahead& lookahead() { return lookahead_; }
  Symbol top() const { return top_; }
  // Stands for the start of the text as if it were an ignored terminal that has just ended.
  Symbol nothing() const { return nothing_; }
  LexerState first_state();

  const SymbolFacts& symbol(Symbol symbol) const { return symbols_[symbol]; }
  LexerState start(Symbol terminal, Boundary boundary);
  // The ignored terminals that may come before one of `terminals`, or before the end of the text.
  void add_ignored(std::vector<Symbol>& terminals, bool may_end);

  Dot first_dot(Symbol rule);
  Symbol rule_of(Dot dot) const { return Symbol(dot_keys_[dot][kRule]); }
  // What a regular body still needs, as a pattern over symbols. kNone for an object.
  Pattern rest(Dot dot) const { return is_object(dot_keys_[dot]) ? kNone : derivative(dot_keys_[dot]); }
  DotFacts dot(Dot dot) {
    if (!dots_[dot].expanded) expand(dot);
    return dots_[dot];
  }
  // `is_empty` says that the edge is passed over without reading anything.
  Dot after(Dot dot, DotEdge edge, Lexeme lexeme, bool is_empty = false);
  // Whether the parser must also pass over the edge without reading anything.
  bool is_skipped(Dot dot, DotEdge edge);
  // Whether a count decides what the dot still needs.
  bool has_count(Dot dot) const { return rest(dot) != kNone && patterns_.has_count(rest(dot)); }
  // One dot that needs what either of two does, if they differ only in a range of counts. Otherwise kNone.
  Dot join_counts(Dot a, Dot b);
  // One dot for all those that no single token can tell apart, because their counts are far from the bounds.
  Dot representative(Dot dot);
  // About the fewest bytes that finish the rule.
  uint32_t remaining_length(Dot dot);

  Lexeme extend(Lexeme lexeme, uint8_t byte);
  size_t bytes() const;

 private:
  // A dot's key is its rule, its entry, the used JSON strings and the used plain texts, then
  // - for a regular body: its derivative;
  // - for an object: a phase, the value to come or the fragment of the key so far, and the fields of its
  // progress.
  enum Field {
    kRule,
    kEntry,
    kUsedStrings,
    kUsedPlain,
    kDerivative,
    kPhase = kDerivative,
    kValue,
    kProgress
  };
  enum Phase : Id { kBeforeOpen, kBeforeKey, kInKey, kBeforeColon, kBeforeValue, kAfterValue, kClosed };
  static constexpr Id kIsFragment = 1u << 31;
  enum Memo : Id { kStartMemo, kRunOutMemo, kLengthMemo, kFirstDotMemo };

  Symbol intern_symbol(Node node, Pattern used, Goal goal, Entry entry, bool ignored = false);
  Entry top_entry() const { return lookahead_.covers_top() ? kInside : kOutside; }
  Symbol symbol_at(Ids dot_key, Node node, Goal goal);

  Dot intern_dot(Ids key);
  Dot intern_dot(std::initializer_list<Id> key) { return intern_dot(Ids(key.begin(), key.size())); }
  static Pattern derivative(Ids dot_key) { return Pattern(dot_key[kDerivative]); }
  bool is_object(Ids dot_key) const { return dot_key.size() > kValue; }
  Members members_of(Ids dot_key) const;
  static Members::Progress progress_of(Ids dot_key);
  Field used_field(Node terminal) const;
  Pattern with_lexeme(Pattern used, Node terminal, Lexeme lexeme);
  bool is_used_up(Ids dot_key, Node node);
  bool can_run_out(Node body);
  uint32_t body_length(Pattern body);

  void expand(Dot dot);
  void expand_regular(Ids key, DotFacts& facts, std::vector<DotEdge>& edges);
  void expand_object(Ids key, DotFacts& facts, std::vector<DotEdge>& edges);

  const Grammar& grammar_;
  const Vocabulary& vocabulary_;
  Patterns& patterns_;
  Lexer& lexer_;
  Lowering lowering_;
  Lookahead lookahead_;

  std::vector<SymbolFacts> symbols_;
  Interner<Dot> dot_keys_;
  std::vector<DotFacts> dots_;
  std::vector<std::pair<Lexeme, uint8_t>> lexemes_{{kNone, 0}};
  IdMap symbol_ids_, lexeme_ids_, memo_;
  Pool pool_;
  std::vector<Id> key_;         // Scratch.
  std::vector<DotEdge> edges_;  // Scratch.
  Symbol top_, nothing_;
};

}  // namespace ost
