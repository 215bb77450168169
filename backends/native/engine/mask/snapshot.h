// A classifier's trees in a form that outlives the tables they came from, and the process.
//
// The engine's ids depend on the order in which things were met. A snapshot names cores, leftovers and
// boundaries by 64-bit fingerprints of their content instead, and holds its own copy of the token
// sets. It is immutable, and only ever saves work: what it lacks is worked out as usual.
#pragma once

#include "mask/decision_trees.h"
#include "vocabulary/token_sets.h"

namespace ost {

class Snapshot {
 public:
  // The items of a union or of an unchecked set are the numbers of earlier sets.
  Id add_set(TokenSetForm form, Ids items);
  TokenSetForm form(Id set) const { return forms_[set]; }
  Ids items(Id set) const { return Ids(items_).subspan(starts_[set], starts_[set + 1] - starts_[set]); }

  Id add_tree(uint64_t fingerprint) {
    return roots_.memo(key(fingerprint), [&] { return trees.add_tree(); });
  }
  Id tree(uint64_t fingerprint) const { return roots_.find(key(fingerprint)); }

  // Calls `take` with the fingerprint and the root of each tree.
  template <class Take>
  void for_each_tree(Take take) const {
    roots_.for_each([&](IdMap::Key key, Id root) { take(uint64_t(key.b) << 32 | key.a, root); });
  }

  Id set_count() const { return Id(forms_.size()); }
  size_t answer_count() const;
  size_t bytes() const;

  DecisionTrees trees;  // Its answers are the numbers of sets.

 private:
  static IdMap::Key key(uint64_t fingerprint) { return {Id(fingerprint), Id(fingerprint >> 32)}; }

  IdMap roots_;
  std::vector<TokenSetForm> forms_;
  std::vector<size_t> starts_{0};
  std::vector<Id> items_;
};

}  // namespace ost
