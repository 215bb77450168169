// Parser stack classification, built lazily: which of some token suffixes can the parser take from a set?
//
// To find out, split the suffixes by each terminal that the set expects, scan that terminal, and ask
// again about what is left over. That looks only at the cores of a few sets near the top of the stack.
// So the answer is filed in a decision tree under just those cores, and any stack that shows the same
// ones in the same places gets it by a look-up, whatever lies below. Each level of the recursion has
// its own trees, so a new stack reuses the answers for every part of it that is not new.
//
// When a distinct terminal ends inside a token, its value differs from token to token, so it stays
// *unrecorded*: the parser does not learn that it is used. Tokens for which that could matter come back
// marked as *unchecked*, and the caller tries those one by one.
#pragma once

#include "mask/decision_trees.h"
#include "mask/masks.h"
#include "vocabulary/lexicon.h"

namespace ost {

// What the classifier is asked about a set.
struct Question {
  Leftover leftover;
  Boundary boundary;
  bool unrecorded;
};

class Classifier {
 public:
  Classifier(Rules& rules, Parser& parser, Lexicon& lexicon, Masks& masks);

  // Gives up, with kNone, on a grammar that can cut a long token into terminals in very many ways.
  TokenSet allowed(const Question& question, EarleySet set);
  // How many answers had to be worked out.
  uint64_t misses() const { return misses_; }
  size_t bytes() const;

 private:
  struct Step {
    Symbol terminal;
    std::span<const Splitter::Exit> exits;
    bool is_unchecked;
  };
  // What one core does with one question: the tokens that are allowed whatever lies below it, and the
  // terminals after which that depends on the stack.
  struct Plan {
    Id tree;
    TokenSet stay = kNone;  // Until the plan is made.
    std::span<const Step> steps{};
  };
  struct GiveUp {};

  TokenSet classify(const Question& question, EarleySet set);
  TokenSet work_out(const Question& question, EarleySet set, Id plan);
  void make_plan(Plan& plan, const Question& question, const Parser::Core& core);
  bool record(Id tree, size_t reads_start, TokenSet answer);

  Rules& rules_;
  Parser& parser_;
  Splitter& splitter_;
  Masks& masks_;
  Meter& meter_;
  std::vector<Plan> plans_;
  IdMap plan_ids_;
  // Plans as they are before any scan, which all cores that expect the same terminals share.
  std::vector<std::pair<TokenSet, std::span<const Step>>> first_plans_;
  IdMap first_plan_ids_;
  // In a programming language, the plans of hundreds of cores split the same leftover by the same
  // terminals, and most of those splits are empty. For each leftover and boundary, these are the
  // terminals, among the first few hundred, whose split is known to be empty.
  IdMap row_ids_;
  std::vector<Bits<8>> empty_splits_;
  DecisionTrees trees_;
  IdMap deep_answers_;  // For the few that read too much to be worth a path: by plan and set.
  Pool pool_;
  uint64_t misses_ = 0, last_miss_ = 0;
  // Stacks: each call owns what it has pushed.
  std::vector<EarleySet> reads_;
  std::vector<TokenSet> parts_;
  // Scratch.
  std::vector<EarleySet> read_;
  std::vector<Step> steps_;
};

}  // namespace ost
