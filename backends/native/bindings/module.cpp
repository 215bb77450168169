// The extension module: engines and compiled grammars. backends/native/_engine.pyi describes it.
#include "module.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/explore.h"
#include "precompute/serialize.h"
#include "python_host.h"
#include "read_ir.h"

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

std::shared_ptr<Engine> make_engine(nb::handle tokens, const std::vector<Id>& eos_ids, uint32_t size,
                                    uint64_t compile_work, uint64_t step_work, uint64_t mean_step_work,
                                    uint64_t cache_bytes, uint64_t text_bytes) {
  std::vector<Token> eos;
  append(eos, IdList<Token>{eos_ids});
  std::string bytes;
  std::vector<uint32_t> ends;
  for (nb::handle token : tokens) {
    const auto text = nb::cast<nb::bytes>(token);
    bytes.append(text.c_str(), text.size());
    if (bytes.size() >= UINT32_MAX) throw nb::value_error("the tokens take more than 4 GiB");
    ends.push_back(uint32_t(bytes.size()));
  }
  const nb::gil_scoped_release released;
  return std::make_shared<Engine>(Vocabulary(std::move(bytes), std::move(ends), std::move(eos), size),
                                  Limits{compile_work, step_work, mean_step_work, cache_bytes, text_bytes});
}

std::shared_ptr<CompiledGrammar> share(std::unique_ptr<CompiledGrammar> compiled) {
  if (!compiled) return nullptr;
  return {compiled.release(), [](CompiledGrammar* unused) {
            PythonHost host;
            unused->drop_tables(host);
            delete unused;
          }};
}

std::shared_ptr<CompiledGrammar> compile(Engine& engine, nb::handle ir, uint64_t work) {
  Grammar grammar;
  IrReader(grammar).read_grammar(ir);
  return compile_grammar(engine, std::move(grammar), work);
}

std::shared_ptr<CompiledGrammar> load(Engine& engine, const nb::bytes& data) {
  const std::string_view bytes(data.c_str(), data.size());
  PythonHost host;
  host.checkpoint();
  return share(engine.compile(deserialize(bytes), engine.limits().compile_work, host));
}

nb::bytes dump(const CompiledGrammar& compiled) {
  PythonHost host;
  host.checkpoint();
  const std::vector<Id> words = serialize(compiled.grammar());
  host.resume();
  return nb::bytes(words.data(), words.size() * sizeof(Id));
}

std::tuple<uint64_t, uint64_t, uint64_t, size_t, size_t> stats(const CompiledGrammar& compiled) {
  const auto [hits, misses, evictions] = compiled.stats;
  return {hits, misses, evictions, compiled.bytes(), compiled.engine().shared_bytes()};
}

std::tuple<uint64_t, bool> run_explore(CompiledGrammar& compiled, uint64_t work, size_t bytes) {
  PythonHost host;
  const auto [answers, is_complete] = explore(compiled, work, bytes, host);
  return {answers, is_complete};
}

}  // namespace

std::shared_ptr<CompiledGrammar> compile_grammar(Engine& engine, Grammar grammar, uint64_t work) {
  PythonHost host;
  return share(engine.compile(std::move(grammar), work, host));
}

}  // namespace ost

NB_MODULE(_engine, module) {
  using namespace ost;
  nb::set_leak_warnings(false);  // Backends and their caches often live until the interpreter exits.
  nb::register_exception_translator(translate);
  nb::class_<Engine>(module, "Engine").def(nb::new_(&make_engine)).def("compile", compile).def("load", load);
  nb::class_<CompiledGrammar>(module, "CompiledGrammar")
      .def("stats", stats)
      .def("dump", dump)
      .def("explore", run_explore);
  bind_reader(module);
  bind_matcher(module);
  bind_solver(module);
}
