#include "api/precompute.h"

#include <chrono>

#include "precompute/precomputer.h"

namespace ost {

Precomputed precompute(CompiledGrammar& compiled, std::vector<std::vector<Token>> examples,
                       double max_seconds, size_t max_bytes, const std::function<void(double)>& report,
                       Host& host) {
  constexpr double kSecondsBetweenReports = 0.1;
  constexpr double kExploringShare = 0.8;  // Of the time. Taking the snapshot needs the rest.
  using Clock = std::chrono::steady_clock;
  const auto elapsed = [start = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  const Engine& engine = compiled.engine();
  const bool keeps_tables = !examples.empty();
  // Tables that stay must leave room for the snapshot, for one of them to double, and for new texts.
  const size_t working_bytes =
      keeps_tables ? std::min<size_t>(max_bytes, engine.limits().cache_bytes / 2) / 2 : max_bytes;

  host.checkpoint();
  auto lexicon = std::make_shared<ClaimedLexicon>(engine.vocabulary());
  lexicon->meter.begin(&host);
  lexicon->meter.allow(engine.limits().compile_work, "compile_work");
  auto tables = std::make_shared<Tables>(compiled.grammar(), std::move(lexicon), nullptr);
  Precomputer precomputer(tables->general().automaton, engine.limits().step_work, std::move(examples));
  for (double reported = 0; elapsed() < max_seconds * kExploringShare &&
                            precomputer.bytes() < working_bytes && precomputer.step();) {
    if (elapsed() < reported + kSecondsBetweenReports) continue;
    host.resume();
    report(reported = elapsed());
    host.checkpoint();
  }
  const auto snapshot = std::make_shared<Snapshot>(precomputer.take_snapshot());
  const Precomputed result{snapshot->answer_count(), snapshot->bytes(), precomputer.is_complete()};

  host.resume();
  host.discard(tables, precomputer.bytes());
  if (result.bytes > max_bytes) return {};
  if (!compiled.snapshot() || compiled.snapshot()->answer_count() < result.answers)
    compiled.set_snapshot(snapshot, host);
  if (keeps_tables) compiled.adopt(std::move(tables), host);
  return result;
}

}  // namespace ost
