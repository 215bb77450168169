// Translates between the ids of live tables and the fingerprints of a snapshot, in both directions.
//
// The same core has other ids in another process, and so its items and slots come in another order. A
// snapshot therefore describes it in *canonical* form: the items sorted by their fingerprints, and the
// slots numbered as they then appear.
//
// For a question and a core, a snapshot holds up to three kinds of tree, told apart by a *topic*:
// - the whole answer, as a decision tree over the stack;
// - the local part: the tokens that are allowed whatever lies below the core;
// - an empty tree for each *deep* terminal, which is one whose tokens do depend on what lies below.
// If the stack is not in the first, the other two still save splitting by all the other terminals.
#pragma once

#include "mask/masks.h"
#include "mask/snapshot.h"
#include "parser/parser.h"
#include "vocabulary/lexicon.h"

namespace ost {

// What the classifier is asked about a set. See classifier.h.
struct Question {
  Leftover leftover;
  Boundary boundary;
  bool unrecorded;
};

class Translator {
 public:
  // One plan of the classifier, to be put in a snapshot.
  struct Root {
    Id tree;
    Question question;
    CoreClass core_class;
    TokenSet local;  // kNone if it is not known.
    std::vector<Node> deep_terminals;
  };

  Translator(Rules& rules, Parser& parser, Lexicon& lexicon, Masks& masks, const Snapshot* snapshot)
      : rules_(rules),
        parser_(parser),
        lexicon_(lexicon),
        masks_(masks),
        snapshot_(snapshot),
        meter_(lexicon.meter) {}

  // The snapshot's answer for the last of `reads`, or kNone. Appends the sets that it read.
  TokenSet look_up(const Question& question, std::vector<EarleySet>& reads);
  // kNone if the snapshot lacks it. Otherwise `is_deep` may be asked.
  TokenSet local_part(const Question& question, CoreClass core_class);
  bool is_deep(const Question& question, CoreClass core_class, Node terminal);
  // Leaves out the paths through more than `max_sets` sets.
  Snapshot take_snapshot(const DecisionTrees& trees, std::span<const Root> roots, size_t max_sets);
  size_t bytes() const { return bytes_of(canonical_cores_) + imported_.bytes() + pool_.bytes(); }

  // For DecisionTrees::look_up.
  EarleySet follow(EarleySet set, Id slot);
  uint64_t core(EarleySet set) { return canonical(parser_.core(set).core_class).fingerprint; }

 private:
  struct CanonicalCore {
    uint64_t fingerprint = 0;
    Ids live_slots{};  // For each canonical slot.
  };

  CanonicalCore canonical(CoreClass core_class);
  // `topic` is one of these two, or a terminal.
  static constexpr Id kWholeAnswer = UINT32_MAX, kLocalPart = UINT32_MAX - 1;
  uint64_t fingerprint(const Question& question, CoreClass core_class, Id topic);
  TokenSet import_set(Id set);
  Id export_set(TokenSet set, Snapshot& snapshot, IdMap& exported);

  Rules& rules_;
  Parser& parser_;
  Lexicon& lexicon_;
  Masks& masks_;
  const Snapshot* snapshot_;
  Meter& meter_;
  std::vector<CanonicalCore> canonical_cores_;
  IdMap imported_;
  Pool pool_;
};

}  // namespace ost
