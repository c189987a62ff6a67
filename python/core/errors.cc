#include "python/core/errors.h"

#include <unistd.h>

#include <cstring>

namespace sccl::python {
namespace {

PyObject* error = nullptr;
PyObject* invalid_argument = nullptr;
PyObject* remote_error = nullptr;
PyObject* timeout = nullptr;

PyObject* AddError(PyObject* module, const char* name, const char* doc, const Owned& bases) {
  Owned type = Own(PyErr_NewExceptionWithDoc(name, doc, bases.get(), nullptr));
  Must(PyModule_AddObjectRef(module, std::strchr(name, '.') + 1, type.get()));
  return type.release();
}

}  // namespace

void AddErrors(PyObject* module) {
  error = AddError(module, "sccl.Error", "Its text is SCCL's diagnosis.", Share(PyExc_Exception));
  invalid_argument = AddError(module, "sccl.InvalidArgumentError", "The call was not made.",
                              Own(PyTuple_Pack(2, error, PyExc_ValueError)));
  remote_error =
      AddError(module, "sccl.RemoteError", "A rank died, left or aborted.", Share(error));
  timeout = AddError(module, "sccl.TimedOutError", "A rank did not come in time.",
                     Own(PyTuple_Pack(2, error, PyExc_TimeoutError)));
}

void RaiseResult(scclResult_t result, scclComm_t comm) {
  PyObject* type = error;
  if (result == scclInvalidArgument) type = invalid_argument;
  if (result == scclRemoteError) type = remote_error;
  if (result == scclTimeout) type = timeout;
  const char* const text = scclGetLastError(comm);
  Raise(type, "%s", *text != '\0' ? text : scclGetLastError(nullptr));
}

Unlocked::~Unlocked() {
  scclSetInterruptCheck(nullptr, nullptr);
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // Python is exiting, and has ended this daemon thread by unwinding it. Destructors that need
    // the GIL must not run.
    for (;;) pause();
  }
}

int Unlocked::HandleSignals(void* unlocked) {
  Unlocked& self = *static_cast<Unlocked*>(unlocked);
  if (self.raised_) return 1;
  if (gettid() != getpid()) return 0;  // Only the main thread runs handlers.
  PyEval_RestoreThread(self.thread_);
  self.raised_ = PyErr_CheckSignals() != 0;
  self.thread_ = PyEval_SaveThread();
  scclSetInterruptCheck(&HandleSignals, unlocked);  // A handler may have made a call of its own.
  return self.raised_ ? 1 : 0;
}

}  // namespace sccl::python
