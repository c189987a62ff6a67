// Sets of CPUs, and the calling thread's affinity.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace sccl {

// The operating system's CPU numbers, sorted and without repeats.
using CpuSet = std::vector<int>;

// The CPUs on which the calling thread may run. Never empty.
CpuSet AllowedCpus();

// Restricts the calling thread, and the threads and processes that it starts later, to `cpus`.
absl::Status BindTo(const CpuSet& cpus);

// True if ranks with these affinities cannot each have a CPU of their own. A rank that spins may
// then be holding the very CPU that its peer needs.
bool Crowded(std::span<const CpuSet> ranks);

bool Intersect(const CpuSet& a, const CpuSet& b);

// The kernel's list notation, such as "0-3,8".
std::string CpuSetText(const CpuSet& cpus);

}  // namespace sccl
