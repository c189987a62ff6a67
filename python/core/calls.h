// The communicator's collectives, sends and receives.
#pragma once

#include <vector>

#include "python/core/python.h"

namespace sccl::python {

std::vector<PyMethodDef> CallMethods();

}  // namespace sccl::python
