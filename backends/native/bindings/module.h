#pragma once

#include <nanobind/nanobind.h>

#include "api/engine.h"

namespace ost {

// Null if the grammar has no sentence. `work` is what is left of `Limits::compile_work`.
std::shared_ptr<CompiledGrammar> compile_grammar(Engine& engine, Grammar grammar, uint64_t work);

void bind_reader(nanobind::module_& module);
void bind_matcher(nanobind::module_& module);
void bind_solver(nanobind::module_& module);

}  // namespace ost
