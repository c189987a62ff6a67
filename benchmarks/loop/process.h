// What the benchmark asks of the operating system about its own process.
#pragma once

#include <cstddef>

namespace sccl::bench {

size_t ResidentBytes();
size_t PeakResidentBytes();

// Makes process_vm_readv and process_vm_writev fail with EPERM, as many containers do, in this
// thread and those that it starts.
void RefusePeerReads();

}  // namespace sccl::bench
