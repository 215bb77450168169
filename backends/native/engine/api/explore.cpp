#include "api/explore.h"

#include "api/turn.h"
#include "precompute/explorer.h"

namespace ost {

Explored explore(CompiledGrammar& compiled, uint64_t work, size_t bytes, Host& host) {
  constexpr uint64_t kVisitWork = 20;  // The meter sees nothing of a visit that only looks things up.
  if (compiled.program()) return {0, true};
  const Limits& limits = compiled.engine().limits();
  try {
    return Turn::run(compiled, limits.compile_work, host, [&](Turn& turn) {
      Explorer explorer(turn.automaton(), turn.completer());
      const uint64_t misses = turn.automaton().classifier().misses();
      const size_t most_bytes = turn.bytes_in_use() + bytes;
      for (uint64_t spent = 0; spent < work && turn.bytes_in_use() + explorer.bytes() < most_bytes;) {
        turn.meter().allow(limits.step_work, "step_work");
        turn.meter().charge(kVisitWork);
        if (!explorer.visit()) break;
        spent += limits.step_work - turn.meter().left();
      }
      return Explored{turn.automaton().classifier().misses() - misses, explorer.is_complete()};
    });
  } catch (const LimitError&) {
    return {0, false};  // Perhaps no text will ever come to that state.
  }
}

}  // namespace ost
