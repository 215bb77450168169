#include "bitmask.h"

#include <cstring>

namespace nb = nanobind;

namespace ost {
namespace {

// The head of numpy's PyArrayObject, which is part of its stable ABI. Going through the buffer
// protocol or DLPack would take longer than writing the mask.
struct NumpyArray {
  PyObject_HEAD char* data;
  int ndim;
  Py_ssize_t *shape, *strides;
  PyObject *base, *dtype;
  int flags;
};
constexpr int kAlignedAndWritable = 0x0100 | 0x0400;

const NumpyArray& sample_array() {
  static PyObject* sample = nullptr;
  if (!sample) sample = nb::module_::import_("numpy").attr("zeros")(1, "int32").release().ptr();
  return *reinterpret_cast<NumpyArray*>(sample);
}

}  // namespace

bool Bitmask::view_numpy(PyObject* object) {
  const NumpyArray& sample = sample_array();
  if (Py_TYPE(object) != sample.ob_base.ob_type) return false;
  const NumpyArray& array = *reinterpret_cast<NumpyArray*>(object);
  if (array.dtype != sample.dtype || array.ndim != 2 || array.strides[1] != sizeof(uint32_t) ||
      (array.flags & kAlignedAndWritable) != kAlignedAndWritable) {
    return false;
  }
  data_ = array.data;
  rows_ = array.shape[0];
  columns_ = array.shape[1];
  stride_ = array.strides[0];
  return true;
}

Bitmask::Bitmask(nb::handle array) {
  if (view_numpy(array.ptr())) return;
  if (!nb::try_cast(array, owner_, false) || owner_.ndim() != 2 ||
      (owner_.shape(1) > 1 && owner_.stride(1) != 1) ||
      reinterpret_cast<uintptr_t>(owner_.data()) % alignof(uint32_t) != 0) {
    throw nb::value_error(
        "the bitmask must be a writable 2-D int32 array in host memory, with contiguous rows");
  }
  data_ = reinterpret_cast<char*>(owner_.data());
  rows_ = int64_t(owner_.shape(0));
  columns_ = int64_t(owner_.shape(1));
  stride_ = owner_.stride(0) * int64_t(sizeof(uint32_t));
}

uint32_t* Bitmask::row(int64_t index, size_t words) const {
  if (size_t(columns_) < words) {
    throw std::invalid_argument("the bitmask has " + std::to_string(columns_) +
                                " words in a row, and the vocabulary needs " + std::to_string(words));
  }
  if (index < 0 || index >= rows_) {
    throw std::out_of_range("row " + std::to_string(index) + " is outside a bitmask of " +
                            std::to_string(rows_) + " rows");
  }
  uint32_t* row = reinterpret_cast<uint32_t*>(data_ + index * stride_);
  if (size_t(columns_) > words) std::memset(row + words, 0, (size_t(columns_) - words) * sizeof(uint32_t));
  return row;
}

}  // namespace ost
