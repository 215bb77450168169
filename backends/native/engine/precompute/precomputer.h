// Fills a classifier ahead of time, for `precompute`.
//
// It visits text states and classifies each. A recursive grammar has no end of them, so the order matters.
// - The first round writes whole terminals, with ignored text between them as people do. It prefers
//   states whose stack looks new near the top, and those with few items: an ambiguous grammar has
//   endless cores that no one would write.
// - The second round goes a byte at a time, and so reaches every state if it ends.
//
// It has tables of its own, so it keeps nobody waiting and evicts nothing.
#pragma once

#include <deque>
#include <queue>

#include "mask/completion.h"

namespace ost {

class Precomputer {
 public:
  Precomputer(const Grammar& grammar, const Vocabulary& vocabulary, uint64_t step_work, Observer& observer);

  // Visits one state. Returns false when there is nothing left that looks worth a visit.
  bool step();
  // Whether every state that any text can reach has been visited.
  bool is_complete() const;
  size_t bytes() const;
  Snapshot take_snapshot();

 private:
  static constexpr size_t kDepths = 6;  // How many links down two stacks are compared.

  TextState without_lexemes(TextState text_state);
  void offer(TextState text_state);
  void write_terminals(TextState text_state);
  void write_bytes(TextState text_state);

  uint64_t stack_hash(EarleySet set, size_t depth);

  uint64_t step_work_;

  Lexicon lexicon_;
  TokenAutomaton automaton_;
  Completer completer_{automaton_};
  std::priority_queue<std::tuple<int64_t, TextState>> first_round_;
  std::deque<TextState> second_round_{TokenAutomaton::kStart};
  IdMap offered_, stacks_seen_, dots_seen_;
  std::vector<std::array<uint64_t, kDepths>> stack_hashes_;  // By set and depth; 0 until known.
  size_t visits_without_news_ = 0;
  bool dropped_lexemes_ = false;
};

}  // namespace ost
