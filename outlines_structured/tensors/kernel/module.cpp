// The Python face of the mask kernel.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "bitmask.h"
#include "mask.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

// Below this, handing the interpreter lock over and waiting for it again costs more than the work.
constexpr size_t kBytesWorthUnlocking = size_t{1} << 20;

using Input = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using Output = nb::ndarray<nb::ndim<2>, nb::device::cpu>;
using Bitmask = nb::ndarray<const int32_t, nb::ndim<2>, nb::device::cpu>;

// GNU OpenMP hangs in the child of a fork.
bool is_forked = false;

// torch's OpenMP threads spin between its operations, so they start at once, and a new thread would have to
// wait for their cores. The whole team is called, because OpenMP ends the threads that a smaller one leaves
// out.
void RunOnOpenMp(void (*work)(void*), void* argument, unsigned threads) {
  using Parallel = void (*)(void (*)(void*), void*, unsigned threads, unsigned flags);
  static const auto parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  if (parallel && !is_forked) return parallel(work, argument, 0, 0);
  ost::kernel::RunOnNewThreads(work, argument, threads);
}

template <typename T, typename Matrix>
ost::kernel::Rows<T> RowsOf(const Matrix& matrix) {
  const bool has_gaps = matrix.shape(0) > 0 && matrix.shape(1) > 1 && matrix.stride(1) != 1;
  if (has_gaps) throw nb::value_error("rows must be contiguous");
  return {reinterpret_cast<T*>(matrix.data()), static_cast<std::ptrdiff_t>(matrix.stride(0))};
}

template <typename Bits>
void ApplyAs(const Input& logits, const Bitmask& bitmask, const Output& out, uint64_t minus_infinity,
             unsigned max_threads, bool openmp) {
  const ost::kernel::Job<Bits> job{.logits = RowsOf<const Bits>(logits),
                                   .bitmask = RowsOf<const uint32_t>(bitmask),
                                   .out = RowsOf<Bits>(out),
                                   .rows = logits.shape(0),
                                   .width = logits.shape(1),
                                   .minus_infinity = static_cast<Bits>(minus_infinity)};
  std::optional<nb::gil_scoped_release> unlocked;
  if (logits.nbytes() >= kBytesWorthUnlocking) unlocked.emplace();
  ost::kernel::Apply(job, max_threads, ost::kernel::BestInstructions(),
                     openmp ? RunOnOpenMp : ost::kernel::RunOnNewThreads);
}

void Apply(Input logits, Bitmask bitmask, Output out, uint64_t minus_infinity, unsigned max_threads,
           bool openmp) {
  if (out.shape(0) != logits.shape(0) || out.shape(1) != logits.shape(1) || out.dtype() != logits.dtype()) {
    throw nb::value_error("out must be like the logits");
  }
  if (bitmask.shape(0) != logits.shape(0) || bitmask.shape(1) * 32 < logits.shape(1)) {
    throw nb::value_error("the bitmask does not cover the logits");
  }
  switch (logits.itemsize()) {
    case 2: return ApplyAs<uint16_t>(logits, bitmask, out, minus_infinity, max_threads, openmp);
    case 4: return ApplyAs<uint32_t>(logits, bitmask, out, minus_infinity, max_threads, openmp);
    case 8: return ApplyAs<uint64_t>(logits, bitmask, out, minus_infinity, max_threads, openmp);
    default: throw nb::value_error("logits must have 16, 32 or 64 bits");
  }
}

struct FixedMask {
  void Fill(nb::handle array, int64_t index) const {
    const ost::Bitmask bitmask(array);
    char* row = reinterpret_cast<char*>(bitmask.row(index, words.size() / sizeof(uint32_t)));
    // In pieces, for the reason that the engine's `Mask::write` gives.
    const size_t size = words.size(), piece = size / (size / 2048 + 1) + 1;
    for (size_t at = 0; at < size; at += piece) std::memcpy(row + at, &words[at], std::min(piece, size - at));
  }

  std::string words;
};

}  // namespace

NB_MODULE(_kernel, module) {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  module.def("apply", &Apply, "logits"_a.noconvert(), "bitmask"_a.noconvert(), "out"_a.noconvert(),
             "minus_infinity"_a, "max_threads"_a, "openmp"_a);
  nb::set_leak_warnings(false);  // Compiled grammars often live until the interpreter exits.
  nb::class_<FixedMask>(module, "FixedMask")
      .def(nb::new_([](const nb::bytes& words) { return FixedMask{{words.c_str(), words.size()}}; }))
      .def("fill_bitmask", &FixedMask::Fill, nb::arg().none(), nb::arg());
}
