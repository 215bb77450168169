// Parser stack classification, built lazily: which of some token suffixes can the parser take from a set?
//
// To find out, split the suffixes by each terminal that the set expects, scan that terminal, and ask
// again about what is left over. That looks only at the cores of a few sets near the top of the stack.
// So the answer is filed in a decision tree under just those cores, and any stack that shows the same
// ones in the same places gets it by a look-up, whatever lies below. Each level of the recursion has
// its own trees, so a new stack reuses the answers for every part of it that is not new.
//
// A path in a tree lists every link between the sets that were read, breadth first. A link leads
// either to a core (its likeness, so that far-off counts do not matter) or to a set already on the
// path; the second kind matters because the parser handles a set once however it is reached. Paths
// that begin alike may go on with different links, so a look-up can have to try several.
//
// A distinct terminal that ends inside a token leaves the parser *blind*: its value differs from token
// to token, so it is not recorded as used. Tokens for which that could matter come back as suspects.
#pragma once

#include "masks.h"
#include "parser.h"
#include "splitter.h"

namespace ost {

class Classifier {
 public:
  Classifier(Rules& rules, Parser& parser, Splitter& splitter, Masks& masks, Work& work)
      : rules_(rules), parser_(parser), splitter_(splitter), masks_(masks), work_(work) {}

  TokenSet allowed(Leftover leftover, Boundary boundary, Set set, bool blind);
  // How many answers had to be worked out.
  uint64_t misses() const { return misses_; }
  size_t bytes() const;

 private:
  struct Step {
    Symbol terminal;
    std::span<const Splitter::Exit> exits;
    bool is_suspect;
  };
  // What one core does to one leftover.
  struct Plan {
    TokenSet stay;
    std::span<const Step> steps;
    Id tree;
    bool is_suspect;
  };
  struct TreeNode {
    TokenSet answer = kNone;
    Id first_query = kNone;
  };
  // Follow link `slot` of the set at index `from` of the path.
  struct Query {
    Id from, slot;
    Id next;  // Another query at the same node.
  };

  TokenSet classify(Leftover leftover, Boundary boundary, Set set, bool blind);
  Id plan_for(Leftover leftover, Boundary boundary, Set set, bool blind);
  Id new_node();
  Id observe(Set target, size_t path_start) const;
  TokenSet look_up(Id node, size_t path_start);
  bool record(Id tree, size_t reads_start, TokenSet answer);

  Rules& rules_;
  Parser& parser_;
  Splitter& splitter_;
  Masks& masks_;
  Work& work_;
  std::vector<Plan> plans_;
  std::vector<TreeNode> nodes_;
  std::vector<Query> queries_;
  IdMap plan_ids_, children_;
  IdMap deep_answers_;  // For the few that read too much to be worth a path: by plan and set.
  Pool pool_;
  uint64_t misses_ = 0;
  // Stacks: each call owns what it has pushed.
  std::vector<Set> reads_;
  std::vector<TokenSet> parts_;
  // Scratch.
  std::vector<Set> read_;
  std::vector<Step> steps_;
};

}  // namespace ost
