#include "python/core/array.h"

#include <bit>
#include <string_view>

#include "python/core/dlpack.h"
#include "python/core/ndarray.h"

namespace sccl::python {
namespace {

// `format` is in the grammar of Python's struct module.
std::optional<Element> ElementOfFormat(std::string_view format, size_t bytes) {
  static_assert(std::endian::native == std::endian::little);
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  if (format == "Zf" || format == "Zd") return ElementOf('c', bytes);
  if (format.size() != 1) return std::nullopt;
  const auto among = [&](std::string_view codes) { return codes.find(format[0]) != codes.npos; };
  if (among("efd")) return ElementOf('f', bytes);
  if (among("bhilqn")) return ElementOf('i', bytes);
  if (among("BHILQNc")) return ElementOf('u', bytes);
  return among("?") ? ElementOf('b', bytes) : std::nullopt;
}

bool HasDlpack(PyObject* object) { return PyObject_HasAttrString(object, "__dlpack__") != 0; }

}  // namespace

std::optional<Element> ElementOf(char kind, size_t bytes) {
  struct Row {
    char kind;
    size_t bytes;
    Element element;
  };
  static constexpr Row kRows[] = {
      {'f', 4, {scclFloat32}},    {'f', 8, {scclFloat64}},     {'i', 8, {scclInt64}},
      {'i', 4, {scclInt32}},      {'u', 1, {scclUint8}},       {'f', 2, {scclFloat16}},
      {'b', 1, {scclBool}},       {'i', 1, {scclInt8}},        {'i', 2, {scclInt16}},
      {'u', 2, {scclUint16}},     {'u', 4, {scclUint32}},      {'u', 8, {scclUint64}},
      {'c', 8, {scclFloat32, 2}}, {'c', 16, {scclFloat64, 2}},
  };
  for (const Row& row : kRows) {
    if (row.kind == kind && row.bytes == bytes) return row.element;
  }
  return std::nullopt;
}

bool Array::TakeBuffer(PyObject* object) {
  if (PyObject_CheckBuffer(object) == 0) return false;
  Py_buffer& view = buffer_.emplace();
  if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) != 0) {
    buffer_.reset();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    // Some arrays are buffers only on the host, or for some types.
    const bool has_dlpack = HasDlpack(object);
    PyErr_Restore(type, value, traceback);
    if (!has_dlpack) throw Raised();
    PyErr_Clear();
    return false;
  }
  layout_ = {.data = view.buf,
             .size = view.itemsize > 0 ? static_cast<size_t>(view.len / view.itemsize) : 0,
             .element = ElementOfFormat(view.format != nullptr ? view.format : "B", view.itemsize),
             .contiguous = PyBuffer_IsContiguous(&view, 'C') != 0,
             .writable = view.readonly == 0};
  LearnNdarray(object, layout_);
  return true;
}

void Array::Take(PyObject* object, const char* name, Use use, const Place& place) {
  if (!ReadNdarray(object, layout_) && !TakeBuffer(object)) {
    if (!HasDlpack(object)) {
      Raise(PyExc_TypeError, "%s is a %R; expected an array, a buffer or an object with DLPack",
            name, Py_TYPE(object));
    }
    capsule_ = ExportDlpack(object, place, layout_);
  }
  if (!layout_.element) {
    Raise(PyExc_TypeError, "%s has elements of no type of SCCL's; expected native numbers", name);
  }
  if (!layout_.contiguous) {
    Raise(PyExc_ValueError, "%s is not contiguous in C's order; expected a copy that is", name);
  }
  if (use == Use::kWrite && !layout_.writable) Raise(PyExc_ValueError, "%s is read-only", name);
  if (layout_.on_gpu && place.kind == scclDeviceHost) {
    Raise(PyExc_ValueError,
          "%s is on a GPU; expected host memory, as the communicator has no device", name);
  }
}

}  // namespace sccl::python
