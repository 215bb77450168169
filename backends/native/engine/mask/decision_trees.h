// Decision trees that read a parser stack from the top.
//
// A path in a tree lists links between sets, breadth first. At each link it has an observation: the
// class of the core there, or that the set is already on the path. The second kind matters because
// the parser handles a set once however it is reached. Paths that begin alike may go on with different
// links, so a look-up can have to try several; any answer that it reaches is right.
#pragma once

#include "parser/parser.h"

namespace ost {

class DecisionTrees {
 public:
  // Link `slot` of the set at index `from` of the path.
  struct Link {
    Id from, slot;
    bool operator==(const Link&) const = default;
  };
  // Observations below this are indices into the path.
  static constexpr uint64_t kFirstCore = 1024;

  Id add_tree() {
    nodes_.emplace_back();
    return Id(nodes_.size() - 1);
  }
  Id size() const { return Id(nodes_.size()); }
  void set_answer(Id node, Id answer) { nodes_[node].answer = answer; }

  // Adds the child if it is new.
  Id child(Id node, Link link, uint64_t observation) {
    Id id = nodes_[node].first_query;
    while (id != kNone && queries_[id].link != link) id = queries_[id].next;
    if (id == kNone) {
      queries_.push_back({link, observation, size(), nodes_[node].first_query});
      nodes_[node].first_query = Id(queries_.size() - 1);
      return add_tree();
    }
    if (queries_[id].first_observation == observation) return queries_[id].first_child;
    return children_.memo(key(id, observation), [&] { return add_tree(); });
  }

  // The path is `sets` from index `start` on, and grows by what a successful look-up read.
  Id look_up(Id node, const Parser& parser, std::vector<EarleySet>& sets, size_t start) const {
    if (nodes_[node].answer != kNone) return nodes_[node].answer;
    for (Id id = nodes_[node].first_query; id != kNone; id = queries_[id].next) {
      const auto [from, slot] = queries_[id].link;
      const EarleySet target = parser.links(sets[start + from])[slot];
      const uint64_t observation = observe(target, parser, sets, start);
      const Id child = queries_[id].first_observation == observation ? queries_[id].first_child
                                                                     : children_.find(key(id, observation));
      if (child == kNone) continue;
      if (observation >= kFirstCore) sets.push_back(target);
      if (const Id found = look_up(child, parser, sets, start); found != kNone) return found;
      if (observation >= kFirstCore) sets.pop_back();
    }
    return kNone;
  }

  static uint64_t observe(EarleySet set, const Parser& parser, const std::vector<EarleySet>& sets,
                          size_t start) {
    const auto seen = std::find(sets.begin() + start, sets.end(), set);
    return seen != sets.end() ? uint64_t(seen - sets.begin() - start)
                              : kFirstCore + parser.core(set).core_class;
  }

  size_t bytes() const { return bytes_of(nodes_) + bytes_of(queries_) + children_.bytes(); }

 private:
  struct TreeNode {
    Id answer = kNone, first_query = kNone;
  };
  struct Query {
    Link link;
    // Most queries only ever have one outcome, which needs no hash table.
    uint64_t first_observation;
    Id first_child;
    Id next;  // Another query at the same node.
  };

  static IdMap::Key key(Id query, uint64_t observation) {
    return {query, Id(observation), Id(observation >> 32)};
  }

  std::vector<TreeNode> nodes_;
  std::vector<Query> queries_;
  IdMap children_;
};

// No path is longer, which bounds the recursion of a look-up.
inline constexpr size_t kMaxPathLinks = 96;

}  // namespace ost
