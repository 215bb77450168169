// Runs a Precomputer for a compiled grammar, on tables of its own so that it keeps nobody waiting.
#pragma once

#include <functional>

#include "api/engine.h"

namespace ost {

struct Precomputed {
  size_t answers = 0, bytes = 0;
  bool is_complete = false;
};

// Gives the grammar a snapshot, unless it has a larger one. With examples it keeps the tables too, since a
// snapshot holds only the classifier. `report(seconds)` is called about ten times a second, under the
// host's lock, and may throw to stop the work.
Precomputed precompute(CompiledGrammar& compiled, std::vector<std::vector<Token>> examples,
                       double max_seconds, size_t max_bytes, const std::function<void(double)>& report,
                       Host& host);

}  // namespace ost
