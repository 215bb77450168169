// The part of `precompute` that needs no examples. See precompute/explorer.h.
#pragma once

#include "api/engine.h"

namespace ost {

struct Explored {
  uint64_t answers;  // That the classifier has gained.
  bool is_complete;
};

// Fills the grammar's tables in one turn, until that has taken about `work` or added about `bytes`.
// The JSON tier has no such tables, so for its grammars there is nothing to do.
Explored explore(CompiledGrammar& compiled, uint64_t work, size_t bytes, Host& host);

}  // namespace ost
