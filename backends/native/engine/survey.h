// Fills a classifier ahead of time, for `precompute`.
//
// It goes through the parser's sets a terminal at a time and asks of each what a mask would ask.
// A recursive grammar has no end of sets, so the order matters: first come those whose top core is
// new, then those that are new within two links, and so on. It has tables of its own, so it needs
// no lock and evicts nothing.
#pragma once

#include <deque>

#include "places.h"

namespace ost {

class Survey {
 public:
  Survey(const Grammar& grammar, const Vocabulary& vocabulary, uint64_t step_work);

  // Visits one set. Returns false when there is nothing left that looks worth a visit.
  bool step();
  // Whether every set that any text can reach has been visited.
  bool is_complete() const;
  size_t bytes() const;
  Snapshot take_snapshot();

 private:
  static constexpr size_t kDepths = 6;
  struct Visit {
    Set set;
    Boundary boundary;
  };
  // All that a terminal can leave behind, from any state within it.
  struct Ends {
    std::vector<Splitter::Exit> exits;
    std::vector<Boundary> boundaries;
  };

  void offer(Visit visit);
  uint64_t outline(Set set, size_t depth);
  const Ends& ends(State start);

  uint64_t step_work_;
  Work work_;
  Lexicon lexicon_;
  Places places_;
  std::array<std::deque<Visit>, kDepths + 1> queues_;
  IdMap offered_, outlines_seen_;
  std::vector<std::array<uint64_t, kDepths>> outlines_;
  std::unordered_map<State, Ends> ends_;
  size_t fruitless_ = 0;
  bool has_gaps_ = false;
};

}  // namespace ost
