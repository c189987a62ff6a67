// A second source file that logs, to show that the logger's state is not per file.
#include "sccl/debug/log.h"

namespace sccl {

void WarnFromOtherFile() { SCCL_WARN("from the other file"); }

}  // namespace sccl
