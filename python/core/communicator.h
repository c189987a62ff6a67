// sccl.Communicator.
#pragma once

#include <vector>

#include "python/core/errors.h"
#include "python/core/python.h"
#include "sccl.h"

namespace sccl::python {

struct Communicator {
  static Communicator& Of(PyObject* object) { return *reinterpret_cast<Communicator*>(object); }

  // Runs `call`, which takes the handle, as CheckUnlocked does. Raises if this has been closed.
  template <class Call>
  void Use(Call call) {
    struct User {
      ~User() { --users; }
      int& users;
    };
    scclComm_t comm = OpenHandle();
    const User user{++users};
    CheckUnlocked(comm, [&] { return call(comm); });
  }

  scclComm_t OpenHandle() const {
    if (handle == nullptr) Raise(PyExc_ValueError, "the communicator is closed");
    return handle;
  }

  PyObject head;
  scclComm_t handle;  // Null once it is closed.
  scclDeviceKind_t kind;
  int device;
  int rank;
  int size;
  int users;  // The threads that are inside a call.
};

// Gives the module the type, with these methods beside those of its life, and `init` and
// `unique_id`.
void AddCommunicator(PyObject* module, std::vector<PyMethodDef> calls);

}  // namespace sccl::python
