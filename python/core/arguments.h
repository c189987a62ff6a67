// The arguments of the communicator's calls. Python's own parser takes as long as a small call.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <vector>

#include "python/core/python.h"
#include "sccl.h"

namespace sccl::python {

enum Parameter {
  kData,
  kOut,
  kOp,
  kRoot,
  kDest,
  kSource,
  kTag,
  kCounts,
  kOutCounts,
  kStream,
  kParameterCount,
};

const char* NameOf(Parameter parameter);

// Call this before the others.
void InternParameterNames();

// Python's arguments, as a method that is marked METH_FASTCALL | METH_KEYWORDS gets them.
struct Given {
  PyObject* const* values;
  Py_ssize_t positional;
  PyObject* keywords;
};

// A method's `parameters`, of which the first `required` must be given, and the first `positional`
// may be given without their names.
struct Signature {
  const char* method;
  int required;
  int positional;
  std::initializer_list<Parameter> parameters;
};

// Each function raises if the argument is not what it asks for.
class Arguments {
 public:
  Arguments(const Signature& signature, const Given& given);

  // Null if it was not given, or is an optional one given as None.
  PyObject* operator[](Parameter parameter) const { return values_[parameter]; }

  int Int(Parameter parameter, int otherwise) const;
  scclRedOp_t Operator() const;
  // One for each of the `ranks`.
  std::vector<size_t> Counts(Parameter parameter, int ranks) const;

 private:
  std::array<PyObject*, kParameterCount> values_{};
};

// `object`, which is called `name`, as an int.
int IntOf(PyObject* object, const char* name);

// Calls `visit` with each item of an iterable.
template <class Visit>
void ForEach(PyObject* iterable, Visit visit) {
  const Owned iterator = Own(PyObject_GetIter(iterable));
  while (const Owned item{PyIter_Next(iterator.get())}) visit(item.get());
  if (PyErr_Occurred() != nullptr) throw Raised();
}

}  // namespace sccl::python
