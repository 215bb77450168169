// Where a text can stand in one grammar: a lazy automaton over tokens, with a mask for each state.
//
// A *place* is a set of branches, one for each way to read the text so far. A branch is a parser set,
// the terminal that is under way and its lexer state. A terminal that could end is scanned only when
// the next byte is known, so a place has few branches. Places are interned, and remember their masks
// and their moves: a text that was seen before costs two look-ups a token.
//
// Invariant: every branch can be finished, so a token is allowed just when a branch survives it.
#pragma once

#include "classifier.h"

namespace ost {

using Place = Id;

class Places {
 public:
  static constexpr Place kNowhere = 0, kStart = 1;

  struct Branch {
    Symbol terminal;
    State state;
    Lexeme lexeme;
    Set set;
    auto operator<=>(const Branch&) const = default;
  };
  struct Allowed {
    Mask mask;
    bool may_end = false, is_known = false;
  };

  Places(const Grammar& grammar, Lexicon& lexicon, const Snapshot* snapshot, Work& work);

  // These two only look: `is_known` is false, or the result kNone, if there is work to do.
  const Allowed& known_allowed(Place place) const { return facts_[place].allowed; }
  Place known_next(Place place, Token token) const {
    return facts_[place].first_token == token ? facts_[place].first_next : moves_.find({place, token});
  }

  const Allowed& allowed(Place place);
  Place next(Place place, Token token);
  // The place after as many of the bytes as fit, and their number.
  std::pair<Place, size_t> read(Place place, std::string_view bytes);
  bool may_end(Place place);
  ByteSet next_bytes(Place place);
  // The terminals that can take the next byte.
  std::vector<Node> expected(Place place);

  // The allowed tokens and the suspects, not yet as a mask; kNone if the classifier gave up.
  TokenSet classify(Place place);
  Place intern(std::span<const Branch> branches);
  std::vector<Branch> branches(Place place) const;
  // Calls `take` with each lexer edge that the next byte could follow.
  template <class Take>
  void for_each_edge(Place place, Take take);
  // Calls `take` with a branch for each terminal that can begin where this branch's terminal ends.
  template <class Take>
  void for_each_successor(const Branch& branch, int byte, Take take);
  bool may_end(const Branch& branch);

  Rules& rules() { return rules_; }
  Parser& parser() { return parser_; }
  Classifier& classifier() { return classifier_; }
  Lexer& lexer() { return lexer_; }
  Work& work() { return work_; }

  size_t bytes() const;

 private:
  struct Facts {
    Allowed allowed;
    Token first_token = kNone;  // Most places are left by one token only, which needs no hash table.
    Place first_next = kNone;
  };

  void load(Place place, std::vector<Branch>& branches) const;

  std::vector<Token> try_every_token(Place place);
  void merge_alike(std::vector<Branch>& branches);
  // Moves `current_` along the bytes as far as they fit, and says how far that is.
  size_t advance(std::string_view bytes);

  const Vocabulary& vocabulary_;
  Lexer& lexer_;
  Splitter& splitter_;
  Work& work_;
  Rules rules_;
  Parser parser_;
  Masks masks_;
  Classifier classifier_;
  Interner keys_;
  std::vector<Facts> facts_;
  IdMap moves_;
  std::vector<Branch> current_, next_;  // Scratch.
  std::vector<Id> key_, parts_, sets_;  // Scratch.
};

template <class Take>
void Places::for_each_edge(Place place, Take take) {
  const auto take_all = [&](const Branch& branch) {
    std::ranges::for_each(lexer_.edges(branch.state), take);
  };
  load(place, current_);
  for (const Branch& branch : current_) {
    take_all(branch);
    for_each_successor(branch, -1, take_all);
  }
}

// `byte` is the next byte if it is known, or else -1.
template <class Take>
void Places::for_each_successor(const Branch& branch, int byte, Take take) {
  const Boundary boundary = lexer_.exit(branch.state);
  if (boundary == kNone || (byte >= 0 && !lexer_.follow(branch.state).has(byte))) return;
  const Set set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
  const Ids terminals = parser_.core(set).terminals;
  work_.charge(1 + terminals.size() / 4);
  for (Symbol terminal : terminals) {
    const Rules::SymbolFacts& facts = rules_.symbol(terminal);
    if (byte >= 0 && facts.first_byte >= 0 && facts.first_byte != byte) continue;
    const Lexeme lexeme = facts.is_distinct ? Rules::kEmptyLexeme : kNone;
    take(Branch{terminal, rules_.start(terminal, boundary), lexeme, set});
  }
}

}  // namespace ost
