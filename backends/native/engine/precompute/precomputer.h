// Fills a classifier ahead of time, for `precompute`.
//
// It visits text states and classifies each. A recursive grammar has no end of them, so the order matters.
// - The first round writes whole terminals, with ignored text between them as people do. It prefers
//   states whose stack looks new near the top, and those with few items: an ambiguous grammar has
//   endless cores that no one would write.
// - The second round goes a byte at a time, and so reaches every state if it ends.
//
// Example texts come before both rounds, and the first round goes on from their states: the stacks that
// people really write are a tiny part of all.
#pragma once

#include <deque>
#include <queue>

#include "mask/completion.h"

namespace ost {

class Precomputer {
 public:
  // The automaton must be new, and on a lexicon of its own.
  Precomputer(TokenAutomaton& automaton, uint64_t step_work, std::vector<std::vector<Token>> examples);

  // Visits one state. Returns false when there is nothing left that looks worth a visit.
  bool step();
  // Whether every state that any text can reach has been visited.
  bool is_complete() const;
  size_t bytes() const;
  Snapshot take_snapshot();

 private:
  static constexpr size_t kDepths = 6;  // How many links down two stacks are compared.

  TextState without_lexemes(TextState text_state);
  void follow_example();
  void offer(TextState text_state, bool is_from_example = false);
  void write_terminals(TextState text_state);
  void write_bytes(TextState text_state);

  uint64_t stack_hash(EarleySet set, size_t depth);

  uint64_t step_work_;

  TokenAutomaton& automaton_;
  Lexicon& lexicon_ = automaton_.lexicon();
  std::vector<std::vector<Token>> examples_;
  size_t example_ = 0, example_token_ = 0;
  TextState example_state_ = TokenAutomaton::kStart;
  Completer completer_{automaton_};
  std::priority_queue<std::tuple<int64_t, TextState>> first_round_;
  std::deque<TextState> second_round_{TokenAutomaton::kStart};
  IdMap offered_, stacks_seen_, dots_seen_;
  std::vector<std::array<uint64_t, kDepths>> stack_hashes_;  // By set and depth; 0 until known.
  size_t visits_without_news_ = 0;
  bool dropped_lexemes_ = false;
};

}  // namespace ost
