// Finds a short way to finish a sentence.
//
// The lengths of the grammar's nodes give an estimate for each parser set. The search goes a terminal
// at a time, always on from the branch that looks nearest to the end, and spells each terminal in its
// shortest way. The estimate knows nothing of guards or used values, so the search keeps the other
// branches to fall back on, and the result is always a real completion but not always the shortest.
#pragma once

#include "places.h"

namespace ost {

class Completer {
 public:
  explicit Completer(Places& places) : places_(places), rules_(places.rules()), parser_(places.parser()) {}

  std::string complete(Place place);
  size_t bytes() const {
    return distances_.bytes() + measured_.bytes() + ending_ids_.bytes() + ending_bytes_;
  }

  // Bytes that take a lexer state to one in which its terminal can end.
  struct Ending {
    std::string bytes;
    State state;
  };

  // The shortest ending of at least one byte, for each boundary.
  const std::vector<Ending>& endings(State state);

 private:
  std::vector<Ending> find_endings(State start);
  std::optional<std::string> search(Place place, bool greedy);
  uint32_t distance(Set set);
  uint32_t item_distance(Set set, Parser::Item item);
  void measure(Set set);
  void measure_rules(Set set);

  Places& places_;
  Rules& rules_;
  Parser& parser_;
  IdMap distances_;  // By set and rule: the bytes still needed after the rule, if it began in that set.
  IdMap measured_, ending_ids_;
  std::vector<std::unique_ptr<std::vector<Ending>>> endings_;
  size_t ending_bytes_ = 0;
};

}  // namespace ost
