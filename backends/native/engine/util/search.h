// The frontier of a best-first search, with the path to everything that it has reached.
#pragma once

#include <queue>

#include "util/ids.h"

namespace ost {

// A `Value` says where the search stands and how it got there. The greatest `Priority` is taken first,
// and of equals the newest, so that a long plateau costs one path and not all of them.
template <class Value, class Priority>
class Search {
 public:
  // `parent` is what `take` returned for the value that this one came from, or kNone.
  Id offer(Id parent, Value value, Priority priority) {
    frontier_.emplace(priority, size());
    reached_.push_back({value, parent});
    return size() - 1;
  }
  // The index of the best value that has not been taken, or kNone.
  Id take() {
    if (frontier_.empty()) return kNone;
    const Id index = frontier_.top().second;
    frontier_.pop();
    return index;
  }
  Value operator[](Id index) const { return reached_[index].first; }
  Id size() const { return Id(reached_.size()); }
  // The values from the start of the search to this one.
  std::vector<Value> path(Id index) const {
    std::vector<Value> values;
    for (; index != kNone; index = reached_[index].second) values.push_back(reached_[index].first);
    std::ranges::reverse(values);
    return values;
  }

 private:
  std::vector<std::pair<Value, Id>> reached_;
  std::priority_queue<std::pair<Priority, Id>> frontier_;
};

}  // namespace ost
