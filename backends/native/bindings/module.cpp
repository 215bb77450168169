// The extension module: engines and compiled grammars. backends/native/_engine.pyi describes it.
#include "module.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "../engine/grammar_file.h"
#include "../engine/survey.h"
#include "read_ir.h"
#include "turn.h"

namespace nb = nanobind;

namespace ost {
namespace {

void raise_as(const char* name, const std::exception& error) {
  const nb::object type = nb::module_::import_("outlines_structured.errors").attr(name);
  PyErr_SetString(type.ptr(), error.what());
}

void translate(const std::exception_ptr& pointer, void*) {
  try {
    std::rethrow_exception(pointer);
  } catch (const LimitError& error) {
    raise_as("LimitError", error);
  } catch (const ConstraintError& error) {
    raise_as("ConstraintError", error);
  } catch (const MatcherError& error) {
    raise_as("MatcherError", error);
  }
}

std::shared_ptr<Engine> make_engine(nb::handle tokens, std::vector<Token> eos, uint32_t size,
                                    uint64_t compile_work, uint64_t step_work, uint64_t mean_step_work,
                                    uint64_t cache_bytes, uint64_t text_bytes) {
  std::string bytes;
  std::vector<uint32_t> ends;
  for (nb::handle token : tokens) {
    const auto text = nb::cast<nb::bytes>(token);
    bytes.append(text.c_str(), text.size());
    if (bytes.size() >= kNone) throw nb::value_error("the tokens take more than 4 GiB");
    ends.push_back(uint32_t(bytes.size()));
  }
  const nb::gil_scoped_release released;
  return std::make_shared<Engine>(Vocabulary(std::move(bytes), std::move(ends), std::move(eos), size),
                                  Limits{compile_work, step_work, mean_step_work, cache_bytes, text_bytes});
}

// Null if the grammar has no sentence that the vocabulary can write.
std::shared_ptr<Compiled> finish_compile(Engine& engine, Grammar grammar,
                                         std::shared_ptr<const Snapshot> snapshot) {
  {
    GilWhileShort gil;
    Work work;
    work.begin(engine.limits().compile_work, "compile_work", &gil);
    grammar.analyse(engine.vocabulary().alphabet(), work);
  }
  if (!grammar.is_productive(grammar.start)) return nullptr;
  auto compiled = std::make_shared<Compiled>(engine.shared_from_this(), std::move(grammar));
  // Building the tables can find the grammar at fault, and that must not wait for the first token.
  Turn turn;
  compiled->set_snapshot(std::move(snapshot));
  engine.run(*compiled, turn, [](Tables& tables) { return tables.places.next_bytes(Places::kStart); });
  engine.trim();
  return compiled;
}

std::shared_ptr<Compiled> compile(Engine& engine, nb::handle ir) {
  Grammar grammar;
  IrReader(grammar).read_grammar(ir);
  return finish_compile(engine, std::move(grammar), nullptr);
}

std::shared_ptr<Compiled> load(Engine& engine, const nb::bytes& data) {
  Grammar grammar;
  std::shared_ptr<const Snapshot> snapshot;
  {
    const std::string_view bytes(data.c_str(), data.size());
    const nb::gil_scoped_release released;
    WordReader::require(!bytes.empty() && bytes.size() % sizeof(Id) == 0);
    std::vector<Id> words(bytes.size() / sizeof(Id));
    std::memcpy(words.data(), bytes.data(), bytes.size());
    WordReader reader(words);
    grammar = read_grammar(reader);
    if (!reader.at_end()) snapshot = std::make_shared<Snapshot>(Snapshot::read(reader, engine.vocabulary()));
    reader.require(reader.at_end());
  }
  return finish_compile(engine, std::move(grammar), std::move(snapshot));
}

std::shared_ptr<const Snapshot> snapshot_of(const Compiled& compiled) {
  Turn turn;
  return compiled.snapshot();
}

nb::bytes dump(const Compiled& compiled) {
  const std::shared_ptr<const Snapshot> snapshot = snapshot_of(compiled);
  std::vector<Id> words;
  {
    const nb::gil_scoped_release released;
    write_grammar(compiled.grammar(), words);
    if (snapshot) snapshot->write(words);
  }
  return nb::bytes(words.data(), words.size() * sizeof(Id));
}

std::tuple<uint64_t, uint64_t, uint64_t, size_t, size_t, size_t> stats(const Compiled& compiled) {
  Turn turn;
  const auto [hits, misses, evictions] = compiled.stats;
  return {hits,
          misses,
          evictions,
          compiled.bytes(),
          compiled.engine().lexicon_bytes(),
          compiled.snapshot() ? compiled.snapshot()->bytes() : 0};
}

// `report(seconds)` is called about ten times a second, and may raise to stop the work.
std::tuple<size_t, size_t, bool> precompute(Compiled& compiled, double max_seconds, size_t max_bytes,
                                            nb::handle report) {
  using Clock = std::chrono::steady_clock;
  const auto elapsed = [start = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  std::shared_ptr<const Snapshot> snapshot;
  bool is_complete;
  {
    const nb::gil_scoped_release released;
    const Engine& engine = compiled.engine();
    Survey survey(compiled.grammar(), engine.vocabulary(), engine.limits().step_work);
    // Taking the snapshot and freeing the tables need some of the time too.
    for (double reported = 0; elapsed() < max_seconds * 0.8 && survey.bytes() < max_bytes && survey.step();) {
      if (elapsed() < reported + 0.1) continue;
      const nb::gil_scoped_acquire acquired;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      report(reported = elapsed());
    }
    snapshot = std::make_shared<Snapshot>(survey.take_snapshot());
    is_complete = survey.is_complete();
  }
  if (snapshot->bytes() > max_bytes) return {0, 0, false};
  const size_t answers = snapshot->answer_count();
  const std::shared_ptr<const Snapshot> earlier = snapshot_of(compiled);
  if (!earlier || earlier->answer_count() < answers) {
    Turn turn;
    compiled.set_snapshot(snapshot);
  }
  return {answers, snapshot->bytes(), is_complete};
}

}  // namespace
}  // namespace ost

NB_MODULE(_engine, module) {
  using namespace ost;
  nb::set_leak_warnings(false);  // Backends and their caches often live until the interpreter exits.
  nb::register_exception_translator(translate);
  nb::class_<Engine>(module, "Engine").def(nb::new_(&make_engine)).def("compile", compile).def("load", load);
  nb::class_<Compiled>(module, "Compiled")
      .def("stats", stats)
      .def("dump", dump)
      .def("precompute", precompute);
  module.attr("TABLES_VERSION") = kTablesVersion;
  bind_matcher(module);
  bind_solver(module);
}
