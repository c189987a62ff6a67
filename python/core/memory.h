// sccl.allocate.
#pragma once

#include "python/core/python.h"

namespace sccl::python {

void AddAllocate(PyObject* module);

}  // namespace sccl::python
