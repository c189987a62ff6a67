// Logs as the SCCL_DEBUG_* variables say.

#include <iostream>

#include "sccl/debug/log.h"

int main() {
  SCCL_WARN("%d links are %s", 2, "down");
  std::cout << "the last error: " << sccl::LastError() << "\n";
}
