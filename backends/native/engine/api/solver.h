// Answers a reader's questions about patterns (ir.Solver). It shares nothing, so it needs no claim.
#pragma once

#include <optional>

#include "grammar/lowering.h"

namespace ost {

class Solver {
 public:
  struct DfaEdge {
    uint32_t first, last;  // Code points.
    Id target;
  };
  struct DfaState {
    bool accepts;
    std::vector<DfaEdge> edges;
  };

  // To be set before each question.
  Meter& meter() { return meter_; }
  Grammar& grammar() { return grammar_; }
  bool is_empty(Node node) { return !patterns_.is_live(lowering_.pattern(node)); }
  bool matches(Node node, Ids text);
  std::vector<Text> examples(Node node, size_t limit);
  std::optional<std::vector<DfaState>> automaton(Node node, size_t limit);

 private:
  Meter meter_;
  Grammar grammar_;
  Alphabet alphabet_;
  Patterns patterns_{meter_};
  Lowering lowering_{grammar_, patterns_, alphabet_};
};

}  // namespace ost
