// A classifier's trees in a form that outlives the tables they came from, and the process.
//
// The engine's ids depend on the order in which things were met. A snapshot names cores, leftovers and
// boundaries by 64-bit fingerprints of their content instead, and holds its own copy of the token
// sets. It is immutable, and only ever saves work: what it lacks is worked out as usual.
#pragma once

#include "forest.h"
#include "token_sets.h"
#include "words.h"

namespace ost {

class Snapshot {
 public:
  // The items of a union or of suspects are the numbers of earlier sets.
  Id add_set(TokenSetForm form, Ids items);
  TokenSetForm form(Id set) const { return forms_[set]; }
  Ids items(Id set) const { return Ids(items_).subspan(starts_[set], starts_[set + 1] - starts_[set]); }

  Id add_tree(uint64_t fingerprint) {
    return trees_.memo(key(fingerprint), [&] { return forest.add_tree(); });
  }
  Id tree(uint64_t fingerprint) const { return trees_.find(key(fingerprint)); }

  size_t answer_count() const;
  size_t bytes() const;
  void write(std::vector<Id>& words) const;
  static Snapshot read(WordReader& reader, const Vocabulary& vocabulary);

  Forest forest;  // Its answers are the numbers of sets.

 private:
  static IdMap::Key key(uint64_t fingerprint) { return {Id(fingerprint), Id(fingerprint >> 32)}; }

  IdMap trees_;
  std::vector<TokenSetForm> forms_;
  std::vector<size_t> starts_{0};
  std::vector<Id> items_;
};

}  // namespace ost
