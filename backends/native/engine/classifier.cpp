#include "classifier.h"

namespace ost {
namespace {

constexpr size_t kMaxLinks = 96;
constexpr Id kOnPath = 1u << 31;

}  // namespace

TokenSet Classifier::allowed(Leftover leftover, Boundary boundary, Set set, bool blind) {
  reads_.clear();
  return classify(leftover, boundary, set, blind);
}

Id Classifier::new_node() {
  nodes_.emplace_back();
  return Id(nodes_.size() - 1);
}

Id Classifier::plan_for(Leftover leftover, Boundary boundary, Set set, bool blind) {
  const Parser::Core& core = parser_.core(set);
  return plan_ids_.memo({leftover, boundary * 2 + blind, core.likeness}, [&] {
    const ByteSet first_bytes = splitter_.first_bytes(leftover);
    const size_t parts_start = parts_.size();
    steps_.clear();
    for (Symbol terminal : core.terminals) {
      const int first_byte = rules_.symbol(terminal).first_byte;
      if (first_byte >= 0 && !first_bytes.has(first_byte)) continue;
      const Splitter::Split split = splitter_.split(leftover, rules_.start(terminal, boundary));
      const bool is_suspect = blind && split.finishes && rules_.symbol(terminal).is_distinct;
      parts_.push_back(is_suspect ? masks_.suspect(split.stay) : split.stay);
      if (!split.exits.empty()) steps_.push_back({terminal, split.exits, is_suspect});
    }
    work_.charge(2 + core.terminals.size());
    plans_.push_back({masks_.unite(parts_, parts_start), pool_.copy(steps_),
                      steps_.empty() ? kNone : new_node(),
                      blind && (core.own.is_fragile || core.predicted.is_fragile)});
    if (plans_.back().is_suspect) plans_.back().stay = masks_.suspect(plans_.back().stay);
    ++misses_;
    return Id(plans_.size() - 1);
  });
}

// Leaves on `reads_` the sets that decided the answer, `set` first.
TokenSet Classifier::classify(Leftover leftover, Boundary boundary, Set set, bool blind) {
  const Id plan_id = plan_for(leftover, boundary, set, blind);
  const Plan plan = plans_[plan_id];
  const size_t reads_start = reads_.size(), parts_start = parts_.size();
  reads_.push_back(set);
  if (plan.steps.empty()) return plan.stay;
  if (const TokenSet known = look_up(plan.tree, reads_start); known != kNone) return known;
  if (const TokenSet known = deep_answers_.find({plan_id, set}); known != kNone) {
    reads_.push_back(kNone);
    return known;
  }

  Work::Nested nested(work_);
  ++misses_;
  parts_.push_back(plan.stay);
  for (const Step& step : plan.steps) {
    const Parser::Scan scan = parser_.scan(set, step.terminal, kNone);
    reads_.insert(reads_.end(), scan.reads.begin(), scan.reads.end());
    for (const Splitter::Exit exit : step.exits) {
      work_.charge(4);
      const TokenSet part =
          classify(exit.leftover, exit.boundary, scan.set, blind || rules_.symbol(step.terminal).is_distinct);
      parts_.push_back(plan.is_suspect || step.is_suspect ? masks_.suspect(part) : part);
    }
  }
  const TokenSet answer = masks_.unite(parts_, parts_start);
  if (!record(plan.tree, reads_start, answer)) {
    deep_answers_.put({plan_id, set}, answer);
    reads_.push_back(kNone);
  }
  return answer;
}

// What a link shows: the place of its set on the path, or else its core.
Id Classifier::observe(Set target, size_t path_start) const {
  for (size_t i = path_start; i < reads_.size(); ++i) {
    if (reads_[i] == target) return kOnPath | Id(i - path_start);
  }
  return parser_.core(target).likeness;
}

TokenSet Classifier::look_up(Id node, size_t path_start) {
  if (nodes_[node].answer != kNone) return nodes_[node].answer;
  for (Id id = nodes_[node].first_query; id != kNone; id = queries_[id].next) {
    const Set target = parser_.links(reads_[path_start + queries_[id].from])[queries_[id].slot];
    const Id seen = observe(target, path_start);
    const Id child = children_.find({id, seen});
    if (child == kNone) continue;
    if (!(seen & kOnPath)) reads_.push_back(target);
    if (const TokenSet answer = look_up(child, path_start); answer != kNone) return answer;
    if (!(seen & kOnPath)) reads_.pop_back();
  }
  return kNone;
}

// Files the answer, and cuts the reads down to the path: the sets that the scans made are not on it.
bool Classifier::record(Id node, size_t path_start, TokenSet answer) {
  read_.assign(reads_.begin() + path_start, reads_.end());
  reads_.resize(path_start + 1);
  // Links point to older sets, so a newer one cannot be on the path.
  const bool is_deep = std::ranges::find(read_, kNone) != read_.end();
  if (is_deep) return false;
  std::erase_if(read_, [&](Set set) { return set >= reads_[path_start]; });
  sort_unique(read_);
  size_t link_count = 0;
  for (Id from = 0; path_start + from < reads_.size(); ++from) {
    const Ids links = parser_.links(reads_[path_start + from]);
    for (Id slot = 0; slot < links.size(); ++slot) {
      if (!std::ranges::binary_search(read_, links[slot])) continue;
      if (++link_count > kMaxLinks) return false;
      Id id = nodes_[node].first_query;
      while (id != kNone && (queries_[id].from != from || queries_[id].slot != slot)) id = queries_[id].next;
      if (id == kNone) {
        queries_.push_back({from, slot, nodes_[node].first_query});
        id = nodes_[node].first_query = Id(queries_.size() - 1);
      }
      const Id seen = observe(links[slot], path_start);
      if (!(seen & kOnPath)) reads_.push_back(links[slot]);
      node = children_.memo({id, seen}, [&] { return new_node(); });
    }
  }
  work_.charge(link_count);
  nodes_[node].answer = answer;
  return true;
}

size_t Classifier::bytes() const {
  return bytes_of(plans_) + bytes_of(nodes_) + bytes_of(queries_) + plan_ids_.bytes() + children_.bytes() +
         deep_answers_.bytes() + pool_.bytes();
}

}  // namespace ost
