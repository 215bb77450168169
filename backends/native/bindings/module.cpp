// The extension module: engines and compiled grammars. backends/native/_engine.pyi describes it.
#include "module.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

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
                                    uint64_t compile_work, uint64_t step_work, uint64_t cache_bytes) {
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
                                  Limits{compile_work, step_work, cache_bytes});
}

// Null if the grammar has no sentence that the vocabulary can write.
std::shared_ptr<Compiled> compile(Engine& engine, nb::handle ir) {
  Grammar grammar;
  IrReader(grammar).read_grammar(ir);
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
  engine.run(*compiled, turn, [](Tables& tables) { return tables.places.next_bytes(Places::kStart); });
  engine.trim();
  return compiled;
}

std::tuple<uint64_t, uint64_t, uint64_t, size_t, size_t> stats(const Compiled& compiled) {
  Turn turn;
  return {compiled.stats.hits, compiled.stats.misses, compiled.stats.evictions, compiled.bytes(),
          compiled.engine().lexicon_bytes()};
}

}  // namespace
}  // namespace ost

NB_MODULE(_engine, module) {
  using namespace ost;
  nb::set_leak_warnings(false);  // Backends and their caches often live until the interpreter exits.
  nb::register_exception_translator(translate);
  nb::class_<Engine>(module, "Engine").def(nb::new_(&make_engine)).def("compile", compile);
  nb::class_<Compiled>(module, "Compiled").def("stats", stats);
  bind_matcher(module);
  bind_solver(module);
}
