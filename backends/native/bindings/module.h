#pragma once

#include <nanobind/nanobind.h>

namespace ost {

void bind_matcher(nanobind::module_& module);
void bind_solver(nanobind::module_& module);

}  // namespace ost
