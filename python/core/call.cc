#include "python/core/call.h"

#include <utility>

namespace sccl::python {

Call::Call(PyObject* communicator, const Signature& signature, const Given& given)
    : self_(Communicator::Of(communicator)), arguments_(signature, given), place_{self_.kind} {
  if (arguments_[kStream] == nullptr) return;
  if (on_host()) Raise(PyExc_ValueError, "a stream is given, but the communicator has no device");
  place_.stream = PyLong_AsVoidPtr(arguments_[kStream]);
  if (PyErr_Occurred() != nullptr) throw Raised();
}

const Array& Call::Take(Parameter parameter, Array::Use use) {
  static_assert(kData == 0 && kOut == 1);
  if (arguments_[parameter] == nullptr) {
    Raise(PyExc_TypeError, "%s is None; expected an array on the root", NameOf(parameter));
  }
  Array& array = arrays_[parameter];
  array.Take(arguments_[parameter], NameOf(parameter), use, place_);
  if (std::exchange(has_element_, true) && array.element() != element_) {
    Raise(PyExc_TypeError, "data and out have different types of element");
  }
  element_ = array.element();
  return array;
}

scclRedOp_t Call::Operator() const {
  const scclRedOp_t op = arguments_.Operator();
  if (element_.lanes > 1 && op != scclSum && op != scclAvg) {
    Raise(PyExc_ValueError, "op is %R; expected 'sum' or 'avg' for complex numbers",
          arguments_[kOp]);
  }
  return op;
}

int Call::Root() const {
  const int root = arguments_.Int(kRoot, 0);
  if (root < 0 || root >= ranks()) {
    Raise(PyExc_ValueError, "root is %d; expected 0 to %d", root, ranks() - 1);
  }
  return root;
}

void Call::ExpectSize(Parameter parameter, size_t size) const {
  if (arrays_[parameter].size() == size) return;
  Raise(PyExc_ValueError, "%s has %zu elements; expected %zu", NameOf(parameter),
        arrays_[parameter].size(), size);
}

size_t Call::EvenBlock(Parameter parameter) const {
  const Array& array = arrays_[parameter];
  if (array.size() % ranks() == 0) return array.count() / ranks();
  Raise(PyExc_ValueError, "%s has %zu elements; expected a multiple of %d", NameOf(parameter),
        array.size(), ranks());
}

Blocks Call::Cut(Parameter parameter, Parameter counts) const {
  Blocks blocks{arguments_.Counts(counts, ranks()), {}};
  size_t total = 0;
  for (size_t& count : blocks.counts) {
    blocks.offsets.push_back(total * element_.lanes);
    total += count;
    count *= element_.lanes;
  }
  ExpectSize(parameter, total);
  return blocks;
}

}  // namespace sccl::python
