// The memory of a NumPy array, a buffer, or anything with DLPack.
#pragma once

#include <cstddef>
#include <optional>

#include "python/core/python.h"
#include "sccl.h"

namespace sccl::python {

// A complex number is two lanes of a float type.
struct Element {
  bool operator==(const Element&) const = default;

  scclDataType_t type = scclUint8;
  int lanes = 1;
};

// `kind` is NumPy's letter: b, i, u, f or c. Empty if SCCL has no such type.
std::optional<Element> ElementOf(char kind, size_t bytes);

// Where an object's elements are, and whether they can be used as they lie.
struct Layout {
  void* data = nullptr;
  size_t size = 0;
  std::optional<Element> element;
  bool contiguous = false;
  bool writable = false;
  bool on_gpu = false;
};

// Where a communicator's calls run.
struct Place {
  scclDeviceKind_t kind = scclDeviceHost;
  scclStream_t stream = nullptr;
};

// Keeps the memory where it is while it lives. The caller keeps the object.
class Array {
 public:
  enum class Use { kRead, kWrite };

  // No memory.
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {
    if (buffer_) PyBuffer_Release(&*buffer_);
  }

  // Once. Raises unless `object`, the argument called `name`, can be so used at `place`.
  void Take(PyObject* object, const char* name, Use use, const Place& place);

  void* data() const { return layout_.data; }
  size_t size() const { return layout_.size; }
  Element element() const { return layout_.element.value_or(Element()); }
  // As SCCL sees it.
  size_t count() const { return size() * element().lanes; }

 private:
  bool TakeBuffer(PyObject* object);

  Layout layout_;
  std::optional<Py_buffer> buffer_;
  Owned capsule_;
};

}  // namespace sccl::python
