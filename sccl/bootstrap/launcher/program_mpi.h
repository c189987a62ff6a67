#pragma once

#include <dlfcn.h>

namespace sccl {

// The program's own MPI, with which SCCL shares the launcher's services. One whose symbols are not
// global counts as absent, and one that has been finalised as started.
enum class ProgramMpi { kAbsent, kNotStarted, kStarted };

inline ProgramMpi FindProgramMpi() {
  const auto initialized = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, "MPI_Initialized"));
  if (initialized == nullptr) return ProgramMpi::kAbsent;
  int started = 0;
  initialized(&started);
  return started != 0 ? ProgramMpi::kStarted : ProgramMpi::kNotStarted;
}

}  // namespace sccl
