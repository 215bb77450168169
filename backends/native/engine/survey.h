// Fills a classifier ahead of time, for `precompute`.
//
// It goes from place to place and classifies each. A recursive grammar has no end of places, so the
// order matters. The first round writes whole terminals, with ignored text between them as people do.
// It prefers places that are new near the top of the stack, and those with few items: an ambiguous
// grammar has endless cores that no one would write.
// The second round goes a byte at a time, and so reaches every place if it ends.
//
// It has tables of its own, so it needs no lock and evicts nothing.
#pragma once

#include <deque>
#include <queue>

#include "completion.h"

namespace ost {

class Survey {
 public:
  Survey(const Grammar& grammar, const Vocabulary& vocabulary, uint64_t step_work);

  // Visits one place. Returns false when there is nothing left that looks worth a visit.
  bool step();
  // Whether every place that any text can reach has been visited.
  bool is_complete() const;
  size_t bytes() const;
  Snapshot take_snapshot();

 private:
  static constexpr size_t kDepths = 6;

  Place without_lexemes(Place place);
  void offer(Place place);
  void write_terminals(Place place);
  void write_bytes(Place place);

  uint64_t outline(Set set, size_t depth);

  uint64_t step_work_;
  Work work_;
  Lexicon lexicon_;
  Places places_;
  Completer completer_{places_};
  std::priority_queue<std::tuple<int64_t, Place>> first_round_;
  std::deque<Place> second_round_{Places::kStart};
  IdMap offered_, outlines_seen_;
  std::vector<std::array<uint64_t, kDepths>> outlines_;
  size_t fruitless_ = 0;
  bool has_gaps_ = false;
};

}  // namespace ost
