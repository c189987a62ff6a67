// Reads a NumPy array's fields in place. Asking NumPy for a buffer takes as long as a small call.
#pragma once

#include "python/core/array.h"
#include "python/core/python.h"

namespace sccl::python {

// `layout` is what the buffer protocol said of `object`. If that is a numpy.ndarray, and its fields
// say the same, ReadNdarray reads such arrays from now on. So a NumPy that moves them is only
// slower.
void LearnNdarray(PyObject* object, const Layout& layout);

// False if `object` is anything but a plain array of numbers.
bool ReadNdarray(PyObject* object, Layout& layout);

}  // namespace sccl::python
