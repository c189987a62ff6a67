// SCCL's results as Python's exceptions, and calls that wait.
#pragma once

#include "python/core/python.h"
#include "sccl.h"

namespace sccl::python {

// Gives the module its classes of exceptions.
void AddErrors(PyObject* module);

// Raises the exception for `result`, with the last error of `comm`, which may be null.
[[noreturn]] void RaiseResult(scclResult_t result, scclComm_t comm);

inline void Check(scclResult_t result, scclComm_t comm = nullptr) {
  if (result != scclSuccess) RaiseResult(result, comm);
}

// While it lives, other threads run Python. If SCCL waits for long, this one runs the handlers of
// signals, and one that raises ends the wait.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) { scclSetInterruptCheck(&HandleSignals, this); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

  bool raised() const { return raised_; }

 private:
  static int HandleSignals(void* unlocked);

  PyThreadState* thread_;
  bool raised_ = false;
};

// Runs `call`, which must not touch Python's objects, and raises its error.
template <class Call>
void CheckUnlocked(scclComm_t comm, Call call) {
  scclResult_t result = scclSuccess;
  {
    Unlocked unlocked;
    result = call();
    if (unlocked.raised()) throw Raised();
  }
  Check(result, comm);
}

}  // namespace sccl::python
