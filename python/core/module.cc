// sccl._core: the API for Python without torch. python/sccl/_core.pyi has its types.

#include "python/core/arguments.h"
#include "python/core/calls.h"
#include "python/core/communicator.h"
#include "python/core/errors.h"
#include "python/core/memory.h"

namespace sccl::python {
namespace {

Owned MakeModule() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "sccl._core",
                                nullptr,
                                -1,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  Owned module = Own(PyModule_Create(&definition));
  InternParameterNames();
  AddErrors(module.get());
  AddCommunicator(module.get(), CallMethods());
  AddAllocate(module.get());
  return module;
}

}  // namespace
}  // namespace sccl::python

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
PyMODINIT_FUNC PyInit__core() { return sccl::python::Guarded<sccl::python::MakeModule>::Call(); }
