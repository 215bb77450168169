// Translates between the ids of live tables and the fingerprints of a snapshot, in both directions.
#pragma once

#include "lexicon.h"
#include "masks.h"
#include "parser.h"
#include "snapshot.h"

namespace ost {

// What the classifier is asked about a set. See classifier.h.
struct Question {
  Leftover leftover;
  Boundary boundary;
  bool blind;
};

class SnapshotLink {
 public:
  struct Root {
    Id tree;
    Question question;
    Id likeness;
    TokenSet local;                    // What needs no link, or kNone.
    std::vector<Node> deep_terminals;  // The terminals that give the rest.
  };

  SnapshotLink(Rules& rules, Parser& parser, Lexicon& lexicon, Masks& masks, const Snapshot* snapshot,
               Work& work)
      : rules_(rules), parser_(parser), lexicon_(lexicon), masks_(masks), snapshot_(snapshot), work_(work) {}

  // The snapshot's answer for the last of `reads`, or kNone. Appends the sets that it read.
  TokenSet look_up(const Question& question, std::vector<Set>& reads);
  // The two fields of a Root, as the snapshot has them.
  TokenSet local_part(const Question& question, Id likeness);
  bool is_deep(const Question& question, Id likeness, Node terminal);
  // Leaves out the paths through more than `max_sets` sets.
  Snapshot take_snapshot(const Forest& forest, std::span<const Root> roots, size_t max_sets);
  size_t bytes() const { return bytes_of(shapes_) + imported_.bytes() + pool_.bytes(); }

  // For Forest::look_up.
  Set follow(Set set, Id slot);
  uint64_t core(Set set) { return shape(parser_.core(set).likeness).fingerprint; }

 private:
  // A core whose items are ordered by their fingerprints, and whose slots are numbered in that order.
  struct Shape {
    uint64_t fingerprint = 0;
    Ids live_slots{};
  };

  Shape shape(Id likeness);
  // `topic` is one of these two, or a terminal.
  static constexpr Id kWholeAnswer = kNone, kLocalPart = kNone - 1;
  uint64_t fingerprint(const Question& question, Id likeness, Id topic);
  TokenSet import_set(Id set);
  Id export_set(TokenSet set, Snapshot& snapshot, IdMap& exported);

  Rules& rules_;
  Parser& parser_;
  Lexicon& lexicon_;
  Masks& masks_;
  const Snapshot* snapshot_;
  Work& work_;
  std::vector<Shape> shapes_;
  IdMap imported_;
  Pool pool_;
};

}  // namespace ost
