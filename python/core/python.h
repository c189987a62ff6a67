// Python's stable ABI, and the few helpers that C++ needs on top of it.
#pragma once

// That of 3.11 has the buffer protocol. Nothing here is missing from 3.10, which runs it too.
#define Py_LIMITED_API 0x030B0000  // NOLINT(readability-identifier-naming)
#include <Python.h>

#include <memory>
#include <new>

namespace sccl::python {

// Thrown once Python's error has been set. It never leaves the module: see Guarded.
struct Raised {};

// The format is that of PyUnicode_FromFormat.
template <class... Values>
[[noreturn]] void Raise(PyObject* type, const char* format, Values... values) {
  PyErr_Format(type, format, values...);
  throw Raised();
}

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

// Takes over the result of one of Python's functions, for which null is an error.
inline Owned Own(PyObject* object) {
  if (object == nullptr) throw Raised();
  return Owned(object);
}

// For those that fail with -1.
inline void Must(int result) {
  if (result < 0) throw Raised();
}

inline Owned Share(PyObject* object) {
  Py_INCREF(object);
  return Owned(object);
}

// `kFunction`, which returns an Owned, as Python calls it.
template <auto kFunction>
struct Guarded;
template <class... Arguments, Owned (*kFunction)(Arguments...)>
struct Guarded<kFunction> {
  static PyObject* Call(Arguments... arguments) {
    try {
      return kFunction(arguments...).release();
    } catch (const Raised&) {
      return nullptr;
    } catch (const std::bad_alloc&) {
      return PyErr_NoMemory();
    }
  }
};

// The same, in the type that a table of methods or slots has.
template <auto kFunction, class Entry = PyCFunction>
Entry AsEntry() {
  return reinterpret_cast<Entry>(reinterpret_cast<void (*)()>(&Guarded<kFunction>::Call));
}

// Frees an instance of one of the module's types.
inline void FreeInstance(PyObject* object) {
  auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  PyObject_Free(object);
  Py_DECREF(type);
}

}  // namespace sccl::python
