// Fills a classifier and its lexicon ahead of time, for `precompute`.
//
// It visits text states and classifies each. A recursive grammar has no end of them, so the order matters.
// - The first round writes whole terminals, with ignored text between them as people do. It prefers
//   states whose stack looks new near the top, and those with few items: an ambiguous grammar has
//   endless cores that no one would write.
// - The second round goes a byte at a time, and so reaches every state if it ends.
#pragma once

#include <deque>
#include <queue>

#include "mask/completion.h"

namespace ost {

class Explorer {
 public:
  Explorer(TokenAutomaton& automaton, Completer& completer);

  // Visits one state. Returns false when there is none left.
  bool visit();
  // Whether every state that any text can reach has been visited.
  bool is_complete() const;
  // Without the automaton.
  size_t bytes() const;

 private:
  static constexpr size_t kDepths = 6;  // How many links down two stacks are compared.

  TextState without_lexemes(TextState text_state);
  void offer(TextState text_state);
  void write_terminals(TextState text_state);
  void write_bytes(TextState text_state);

  uint64_t stack_hash(EarleySet set, size_t depth);

  TokenAutomaton& automaton_;
  Lexicon& lexicon_ = automaton_.lexicon();
  Completer& completer_;
  std::priority_queue<std::tuple<int64_t, TextState>> first_round_;
  std::deque<TextState> second_round_{TokenAutomaton::kStart};
  IdMap offered_, stacks_seen_, dots_seen_;
  std::vector<std::array<uint64_t, kDepths>> stack_hashes_;  // By set and depth; 0 until known.
  bool dropped_lexemes_ = false;
};

}  // namespace ost
