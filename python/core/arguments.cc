#include "python/core/arguments.h"

#include <strings.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace sccl::python {
namespace {

constexpr std::array<const char*, kParameterCount> kNames = {
    "data", "out", "op", "root", "dest", "source", "tag", "counts", "out_counts", "stream"};

constexpr std::pair<const char*, scclRedOp_t> kOperators[] = {
    {"sum", scclSum},   {"max", scclMax}, {"min", scclMin}, {"avg", scclAvg},
    {"prod", scclProd}, {"and", scclAnd}, {"or", scclOr},   {"xor", scclXor}};

std::array<PyObject*, kParameterCount> interned_names;

Parameter Find(const Signature& signature, PyObject* keyword) {
  for (const Parameter parameter : signature.parameters) {
    if (keyword == interned_names[parameter]) return parameter;
  }
  for (const Parameter parameter : signature.parameters) {
    if (PyUnicode_CompareWithASCIIString(keyword, kNames[parameter]) == 0) return parameter;
  }
  Raise(PyExc_TypeError, "%s() got an unexpected keyword argument %R", signature.method, keyword);
}

}  // namespace

const char* NameOf(Parameter parameter) { return kNames[parameter]; }

void InternParameterNames() {
  std::ranges::transform(kNames, interned_names.begin(), [](const char* name) {
    return Own(PyUnicode_InternFromString(name)).release();
  });
}

Arguments::Arguments(const Signature& signature, const Given& given) {
  const Parameter* const parameters = signature.parameters.begin();
  if (given.positional > signature.positional) {
    Raise(PyExc_TypeError, "%s() takes at most %d positional arguments (%zd given)",
          signature.method, signature.positional, given.positional);
  }
  for (int i = 0; i < given.positional; ++i) values_[parameters[i]] = given.values[i];
  for (Py_ssize_t i = 0; given.keywords != nullptr && i < Py_SIZE(given.keywords); ++i) {
    const Parameter parameter = Find(signature, PyTuple_GetItem(given.keywords, i));
    if (std::exchange(values_[parameter], given.values[given.positional + i]) != nullptr) {
      Raise(PyExc_TypeError, "%s() got multiple values for argument '%s'", signature.method,
            kNames[parameter]);
    }
  }
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    PyObject*& value = values_[parameters[i]];
    if (value == Py_None) value = nullptr;
    if (value == nullptr && std::cmp_less(i, signature.required)) {
      Raise(PyExc_TypeError, "%s() is missing the argument '%s'", signature.method,
            kNames[parameters[i]]);
    }
  }
}

int IntOf(PyObject* object, const char* name) {
  const long number = PyLong_AsLong(object);
  if (number < INT_MIN || number > INT_MAX || (number == -1 && PyErr_Occurred() != nullptr)) {
    PyErr_Clear();
    Raise(PyExc_TypeError, "%s is %R; expected an integer of 32 bits", name, object);
  }
  return static_cast<int>(number);
}

int Arguments::Int(Parameter parameter, int otherwise) const {
  return values_[parameter] != nullptr ? IntOf(values_[parameter], kNames[parameter]) : otherwise;
}

scclRedOp_t Arguments::Operator() const {
  if (values_[kOp] == nullptr) return scclSum;
  if (const char* const text = PyUnicode_AsUTF8AndSize(values_[kOp], nullptr)) {
    for (const auto& [name, op] : kOperators) {
      if (strcasecmp(text, name) == 0) return op;
    }
  }
  PyErr_Clear();
  Raise(PyExc_ValueError,
        "op is %R; expected 'sum', 'prod', 'min', 'max', 'avg', 'and', 'or' or 'xor'",
        values_[kOp]);
}

std::vector<size_t> Arguments::Counts(Parameter parameter, int ranks) const {
  const auto refuse = [&] {
    Raise(PyExc_ValueError, "%s is %R; expected a count of 0 to 2**48 for each of the %d ranks",
          kNames[parameter], values_[parameter] != nullptr ? values_[parameter] : Py_None, ranks);
  };
  if (values_[parameter] == nullptr) refuse();
  std::vector<size_t> counts;
  ForEach(values_[parameter], [&](PyObject* item) {
    const long long count = PyLong_AsLongLong(item);
    if (PyErr_Occurred() != nullptr) throw Raised();
    if (count < 0 || count > 1LL << 48 || std::ssize(counts) == ranks) refuse();
    counts.push_back(count);
  });
  if (std::ssize(counts) != ranks) refuse();
  return counts;
}

}  // namespace sccl::python
