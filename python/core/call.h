// One call of a communicator's method: its arguments, and the arrays that it has taken.
#pragma once

#include <cstddef>
#include <vector>

#include "python/core/arguments.h"
#include "python/core/array.h"
#include "python/core/communicator.h"

namespace sccl::python {

// An array cut into one block for each rank, in SCCL's counts.
struct Blocks {
  std::vector<size_t> counts;
  std::vector<size_t> offsets;
};

// Each function raises what is wrong with the arguments that it looks at.
class Call {
 public:
  Call(PyObject* communicator, const Signature& signature, const Given& given);

  const Arguments& arguments() const { return arguments_; }
  int rank() const { return self_.rank; }
  int ranks() const { return self_.size; }
  bool on_host() const { return self_.kind == scclDeviceHost; }

  // Each takes the argument `data` or `out`, once. The two must have one type.
  const Array& Read(Parameter parameter) { return Take(parameter, Array::Use::kRead); }
  const Array& Write(Parameter parameter) { return Take(parameter, Array::Use::kWrite); }

  // Of the arrays taken.
  scclDataType_t type() const { return element_.type; }
  scclRedOp_t Operator() const;
  int Root() const;

  void ExpectSize(Parameter parameter, size_t size) const;
  // The count of each of its equal blocks.
  size_t EvenBlock(Parameter parameter) const;
  // `parameter` cut as the argument `counts` says.
  Blocks Cut(Parameter parameter, Parameter counts) const;

  // Runs `call`, which takes the handle and the stream.
  template <class Function>
  void Make(Function call) {
    self_.Use([&](scclComm_t comm) { return call(comm, place_.stream); });
  }

  // The argument as it was given, or None.
  Owned Result(Parameter parameter) const {
    return Share(arguments_[parameter] != nullptr ? arguments_[parameter] : Py_None);
  }

 private:
  const Array& Take(Parameter parameter, Array::Use use);

  Communicator& self_;
  Arguments arguments_;
  Place place_;
  Array arrays_[2];  // By Parameter.
  bool has_element_ = false;
  Element element_;
};

}  // namespace sccl::python
