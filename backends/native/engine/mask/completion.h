// Finds a short way to finish a sentence.
//
// The lengths of the grammar's nodes give an estimate for each parser set. The search goes a terminal
// at a time, always on from the branch that looks nearest to the end, and writes each terminal in its
// shortest way. The estimate knows nothing of look-ahead or used values, so the search keeps the other
// branches to fall back on, and the result is always a real completion but not always the shortest.
#pragma once

#include "mask/token_automaton.h"

namespace ost {

class Completer {
 public:
  explicit Completer(TokenAutomaton& automaton)
      : automaton_(automaton), rules_(automaton.rules()), parser_(automaton.parser()) {}

  std::string complete(TextState text_state);
  size_t bytes() const {
    return distances_.bytes() + measured_.bytes() + ending_ids_.bytes() + ending_bytes_;
  }

  // Bytes that take a lexer state to one in which its terminal can end.
  struct Ending {
    std::string bytes;
    LexerState state;
  };

  // The shortest ending of at least one byte, for each boundary.
  const std::vector<Ending>& endings(LexerState state);

 private:
  std::vector<Ending> find_endings(LexerState start);
  std::optional<std::string> search(TextState text_state, bool greedy);
  uint32_t distance(EarleySet set);
  uint32_t item_distance(EarleySet set, Parser::Item item);
  void measure(EarleySet set);
  void measure_rules(EarleySet set);

  TokenAutomaton& automaton_;
  Rules& rules_;
  Parser& parser_;
  IdMap distances_;  // By set and rule: the bytes still needed after the rule, if it began in that set.
  IdMap measured_, ending_ids_;
  std::vector<std::unique_ptr<std::vector<Ending>>> endings_;
  size_t ending_bytes_ = 0;
};

}  // namespace ost
