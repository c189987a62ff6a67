#include "python/core/ndarray.h"

#include <cstdlib>

namespace sccl::python {
namespace {

// These begin as NumPy's do, in the binary interface of versions 1 and 2.
struct Dtype {
  PyObject head;
  PyObject* scalar_type;
  char kind;
  char code;
  char byte_order;
};

struct Ndarray {
  PyObject head;
  void* data;
  int dimensions;
  const Py_ssize_t* shape;
  const Py_ssize_t* strides;
  PyObject* base;
  const Dtype* dtype;
  int flags;
};

constexpr int kContiguous = 0x1;
constexpr int kWritable = 0x400;
constexpr long kNewestAbi = 2;

PyTypeObject* ndarray_type = nullptr;
bool settled = false;

// 0 for any code but a number's.
size_t BytesOf(char code) {
  // clang-format off
  switch (code) {
    case '?': case 'b': case 'B': return 1;
    case 'h': case 'H': case 'e': return 2;
    case 'i': case 'I': case 'f': return 4;
    case 'l': case 'L': return sizeof(long);
    case 'q': case 'Q': case 'd': case 'F': return 8;
    case 'D': return 16;
    default: return 0;
  }
  // clang-format on
}

bool ReadFields(PyObject* object, Layout& layout) {
  const auto& array = *reinterpret_cast<const Ndarray*>(object);
  const Dtype& dtype = *array.dtype;
  layout = {.data = array.data,
            .size = 1,
            .element = ElementOf(dtype.kind, BytesOf(dtype.code)),
            .contiguous = (array.flags & kContiguous) != 0,
            .writable = (array.flags & kWritable) != 0};
  for (int i = 0; i < array.dimensions; ++i) layout.size *= array.shape[i];
  return layout.element && dtype.byte_order != '>';
}

}  // namespace

void LearnNdarray(PyObject* object, const Layout& layout) {
  if (settled || !layout.element) return;
  PyObject* const numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
  if (numpy == nullptr) return;
  Owned type(PyObject_GetAttrString(numpy, "ndarray"));
  const Owned version(type ? PyObject_GetAttrString(numpy, "__version__") : nullptr);
  const char* const text = version ? PyUnicode_AsUTF8AndSize(version.get(), nullptr) : nullptr;
  if (text == nullptr) return PyErr_Clear();
  if (type.get() != reinterpret_cast<PyObject*>(Py_TYPE(object))) return;
  settled = true;
  if (Layout read; std::strtol(text, nullptr, 10) <= kNewestAbi && ReadFields(object, read) &&
                   read.data == layout.data && read.size == layout.size &&
                   read.element == layout.element) {
    ndarray_type = reinterpret_cast<PyTypeObject*>(type.release());
  }
}

bool ReadNdarray(PyObject* object, Layout& layout) {
  return Py_TYPE(object) == ndarray_type && ReadFields(object, layout);
}

}  // namespace sccl::python
