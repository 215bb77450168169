#include "json_tier/terminals.h"

namespace ost::tier {
namespace {

constexpr size_t kMostDerivatives = 200;  // A pattern with more is not taken to be endless.

bool has_only_extensible_texts(Patterns& patterns, Pattern whole) {
  std::vector<Pattern> found{whole};
  for (size_t i = 0; i < found.size(); ++i) {
    if (found.size() > kMostDerivatives) return false;
    bool goes_on = false;
    for (const Move<Pattern> move : patterns.moves(found[i])) {
      if (!patterns.is_live(move.target)) continue;
      goes_on = true;
      if (!contains(found, move.target)) found.push_back(move.target);
      patterns.meter().charge(1 + found.size() / 32);
    }
    if (!goes_on) return false;
  }
  return true;
}

}  // namespace

const Start& Terminals::find(Id id) {
  const Program::Terminal& terminal = program_.terminals[id];
  return starts_[id] = known_.starts_[known_.ids_.memo(terminal.content, [&] {
    known_.starts_.push_back(make(terminal));
    return Id(known_.starts_.size() - 1);
  })];
}

Start Terminals::make(const Program::Terminal& terminal) {
  Lexer& lexer = lexicon_.lexer;
  const LexerMode mode = lexer.mode(grammar_.encoding(terminal.node), terminal.follow);
  Start start{terminal.is_any_string ? lexer.start(Patterns::kAnything, mode, Lexer::kFree)
                                     : lowering_.start(lexer, terminal.node, mode, Lexer::kFree)};
  for (const Edge edge : lexer.edges(start.state)) start.first_bytes.add(edge.first, edge.last);
  if (!terminal.is_token) return start;

  const Ids ranges = grammar_.args(grammar_.child(terminal.node));
  std::vector<Token> tokens;
  for (size_t i = 0; i < ranges.size(); i += 2) {
    for (Id id = ranges[i]; id <= ranges[i + 1] && id < lexicon_.vocabulary.size(); ++id)
      tokens.push_back(Token(id));
  }
  lexicon_.meter.charge(1 + tokens.size() / 16);
  start.named_tokens = lexicon_.token_sets.of_tokens(tokens);
  return start;
}

bool Terminals::is_endless(Id id) {
  const Program::Terminal& terminal = program_.terminals[id];
  return known_.endless_.memo(terminal.content, [&]() -> Id {
    return grammar_.encoding(terminal.node) == Encoding::kJsonString &&
           has_only_extensible_texts(lexicon_.patterns, lowering_.terminal(terminal.node));
  });
}

}  // namespace ost::tier
