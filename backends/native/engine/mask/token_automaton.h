// Where a text can stand in one grammar: a lazy automaton over tokens, with a mask for each state.
//
// A *text state* is a set of branches, one for each way to read the text so far. A branch is an Earley set,
// the terminal that is under way and its lexer state. A terminal that could end is scanned only when
// the next byte is known, so there are few branches. Text states are interned, and remember their masks
// and their moves: a text that was seen before costs two look-ups a token.
//
// Two things here are about tokens and not about bytes. A token moves by its bytes and also by its reference
// (see chars.h), which only a token terminal takes. And a branch counts down the `max_tokens` of its
// terminal; it dies when single bytes could no longer end the terminal in time.
//
// Invariant: every branch can be finished, so a token is allowed just when a branch survives it.
#pragma once

#include "mask/classifier.h"

namespace ost {

enum TextState : Id {};

class TokenAutomaton {
 public:
  static constexpr TextState kDead{0}, kStart{1};

  struct Branch {
    Symbol terminal;
    LexerState state;
    Lexeme lexeme;
    uint32_t tokens_left;
    EarleySet set;
    auto operator<=>(const Branch&) const = default;
  };
  struct Allowed {
    Mask mask;
    bool may_end = false, is_known = false;
  };

  TokenAutomaton(const Grammar& grammar, Lexicon& lexicon);

  // These two only look: `is_known` is false, or the result kNone, if there is work to do.
  const Allowed& known_allowed(TextState text_state) const { return facts_[text_state].allowed; }
  TextState known_next(TextState text_state, Token token) const {
    return facts_[text_state].first_token == token ? facts_[text_state].first_next
                                                   : moves_.find<TextState>({text_state, token});
  }

  const Allowed& allowed(TextState text_state);
  TextState next(TextState text_state, Token token);
  // The state after as many of the bytes as fit, and their number.
  std::pair<TextState, size_t> read(TextState text_state, std::string_view bytes);
  bool may_end(TextState text_state);
  ByteSet next_bytes(TextState text_state);
  // The terminals that can take the next byte.
  std::vector<Node> expected(TextState text_state);

  // The allowed and the unchecked tokens, not yet as a mask; kNone if the classifier gave up.
  TokenSet classify(TextState text_state);
  TextState intern(std::span<const Branch> branches);
  std::vector<Branch> branches(TextState text_state) const;
  // Calls `take` with each lexer edge that the next byte could follow.
  template <class Take>
  void for_each_edge(TextState text_state, Take take);
  // Calls `take` with a branch for each terminal that can begin where this branch's terminal ends.
  template <class Take>
  void for_each_successor(const Branch& branch, std::string_view ahead, Take take);
  bool may_end(const Branch& branch);

  Rules& rules() { return rules_; }
  Parser& parser() { return parser_; }
  Classifier& classifier() { return classifier_; }
  Lexicon& lexicon() { return lexicon_; }
  Lexer& lexer() { return lexer_; }
  Meter& meter() { return meter_; }

  size_t bytes() const;

 private:
  struct Facts {
    Allowed allowed;
    Token first_token = kNone;  // Most states are left by one token only, which needs no hash table.
    TextState first_next = kNone;
  };

  void load(TextState text_state, std::vector<Branch>& branches) const;

  std::vector<Token> try_every_token(TextState text_state);
  void merge_alike(std::vector<Branch>& branches);
  // Moves `current_` along the bytes as far as they fit, and says how far that is. A token counts towards
  // `max_tokens`, and if it does not fit whole, may be stopped sooner.
  size_t advance(std::string_view bytes, bool is_token = false);
  // Loads the branches after a token's bytes into `current_`, and says whether there are any.
  bool advance_by_text(TextState text_state, Token token);
  // The tokens that are allowed by their reference.
  TokenSet named_tokens(TextState text_state);
  TokenSet named_tokens(const Branch& branch);

  Lexicon& lexicon_;
  const Vocabulary& vocabulary_;
  Lexer& lexer_;
  Splitter& splitter_;
  Meter& meter_;
  Rules rules_;
  Parser parser_;
  Masks masks_;
  Classifier classifier_;
  Interner<TextState> keys_;
  std::vector<Facts> facts_;
  IdMap moves_, token_sets_;
  // Scratch.
  std::vector<Branch> current_, next_;
  std::vector<Id> key_;
  std::vector<TokenSet> parts_;
  std::vector<EarleySet> sets_;
};

template <class Take>
void TokenAutomaton::for_each_edge(TextState text_state, Take take) {
  const auto take_all = [&](const Branch& branch) {
    if (branch.tokens_left > 0) std::ranges::for_each(lexer_.edges(branch.state), take);
  };
  load(text_state, current_);
  for (const Branch& branch : current_) {
    take_all(branch);
    for_each_successor(branch, "", take_all);
  }
}

// `ahead` holds the next bytes, as far as they are known. Terminals that cannot take those may be left out.
template <class Take>
void TokenAutomaton::for_each_successor(const Branch& branch, std::string_view ahead, Take take) {
  const Boundary boundary = lexer_.exit(branch.state);
  if (boundary == kNone || (!ahead.empty() && !lexer_.follow(branch.state).has(uint8_t(ahead[0])))) return;
  if (rules_.symbol(branch.terminal).ends_text) return;
  const EarleySet set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
  const Parser::Terminals& terminals = *parser_.core(set).terminals;
  const auto begin = [&](Symbol terminal) {
    const Rules::SymbolFacts& facts = rules_.symbol(terminal);
    const Lexeme lexeme = facts.is_distinct ? Rules::kEmptyLexeme : kNone;
    const uint32_t max_tokens = facts.max_tokens;
    take(Branch{terminal, rules_.start(terminal, boundary), lexeme, max_tokens, set});
  };
  for (Symbol terminal : terminals.unlisted) {
    const int first_byte = rules_.symbol(terminal).first_byte;
    if (ahead.empty() || first_byte < 0 || first_byte == uint8_t(ahead[0])) begin(terminal);
  }
  std::span<const Parser::Keyword> keywords = terminals.keywords;
  for (size_t at = 0; at < ahead.size() && !keywords.empty(); ++at) {
    const auto byte_at = [&](const Parser::Keyword& keyword) { return uint8_t(keyword.text[at]); };
    keywords = std::ranges::equal_range(keywords, uint8_t(ahead[at]), {}, byte_at);
    for (; !keywords.empty() && keywords[0].text.size() == at + 1; keywords = keywords.subspan(1))
      begin(keywords[0].terminal);
  }
  for (const Parser::Keyword& keyword : keywords) begin(keyword.terminal);
  meter_.charge(1 + (terminals.unlisted.size() + keywords.size()) / 4);
}

}  // namespace ost
