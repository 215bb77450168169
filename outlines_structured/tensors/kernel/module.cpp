// The Python face of the mask kernel.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "mask.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

// Below this, handing the interpreter lock over and waiting for it again costs more than the work.
constexpr size_t kBytesWorthUnlocking = size_t{1} << 20;

template <typename T>
using Matrix = nb::ndarray<T, nb::ndim<2>, nb::device::cpu>;

template <typename Unsigned, typename Signed>
ost::kernel::Rows<Unsigned> RowsOf(const Matrix<Signed>& matrix) {
  if (matrix.shape(1) > 1 && matrix.stride(1) != 1) throw nb::value_error("rows must be contiguous");
  return {reinterpret_cast<Unsigned*>(matrix.data()), static_cast<std::ptrdiff_t>(matrix.stride(0))};
}

template <typename Signed>
void Apply(Matrix<const Signed> logits, Matrix<const int32_t> bitmask, Matrix<Signed> out,
           Signed minus_infinity, unsigned max_threads) {
  using Bits = std::make_unsigned_t<Signed>;
  const size_t rows = logits.shape(0), width = logits.shape(1);
  if (out.shape(0) != rows || out.shape(1) != width) throw nb::value_error("out differs in shape");
  if (bitmask.shape(0) != rows || bitmask.shape(1) * 32 < width) {
    throw nb::value_error("the bitmask does not cover the logits");
  }
  const ost::kernel::Job<Bits> job{
      RowsOf<const Bits>(logits),       RowsOf<const uint32_t>(bitmask), RowsOf<Bits>(out), rows, width,
      static_cast<Bits>(minus_infinity)};
  std::optional<nb::gil_scoped_release> unlocked;
  if (logits.nbytes() >= kBytesWorthUnlocking) unlocked.emplace();
  ost::kernel::Apply(job, max_threads);
}

template <typename Signed>
void Define(nb::module_& module) {
  module.def("apply", &Apply<Signed>, "logits"_a.noconvert(), "bitmask"_a.noconvert(), "out"_a.noconvert(),
             "minus_infinity"_a, "max_threads"_a);
}

}  // namespace

NB_MODULE(_kernel, module) {
  Define<int32_t>(module);
  Define<int16_t>(module);
  Define<int64_t>(module);
}
