// Answers a reader's questions about patterns (ir.Solver). It shares nothing, so it needs no lock.
#pragma once

#include <optional>

#include "lowering.h"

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

  // All questions share one budget.
  explicit Solver(uint64_t work_limit) { work_.begin(work_limit, "compile_work", nullptr); }

  // Call before each question.
  void set_host(Host& host) { work_.begin(work_.left(), "compile_work", &host); }
  Grammar& grammar() { return grammar_; }
  bool is_empty(Node node) { return !patterns_.is_live(lowering_.pattern(node)); }
  bool matches(Node node, Ids word);
  std::vector<Word> examples(Node node, size_t limit);
  std::optional<std::vector<DfaState>> automaton(Node node, size_t limit);

 private:
  Work work_;
  Grammar grammar_;
  Alphabet alphabet_;
  Patterns patterns_{work_};
  Lowering lowering_{grammar_, patterns_, alphabet_};
};

}  // namespace ost
