// This process's children.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

namespace sccl::cli {

std::vector<pid_t> Children();

// Kills and reaps every child but those in `spared`. In a subreaper their children become its own
// and follow, down to the last. Only unreaped children are signalled, so a reused id is never hit.
void KillDescendants(std::span<const pid_t> spared = {});

}  // namespace sccl::cli
