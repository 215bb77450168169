// A caller's bitmask, checked. Needs the GIL to be made and destroyed.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace ost {

class Bitmask {
 public:
  // Any writable int32 array in host memory with contiguous rows: numpy, torch, or one with DLPack.
  explicit Bitmask(nanobind::handle array);

  // A row for a vocabulary of that many words. Any words beyond them are cleared.
  uint32_t* row(int64_t index, size_t words) const;

 private:
  bool view_numpy(PyObject* array);

  nanobind::ndarray<nanobind::device::cpu, int32_t> owner_;
  char* data_ = nullptr;
  int64_t rows_ = 0, columns_ = 0, stride_ = 0;
};

}  // namespace ost
