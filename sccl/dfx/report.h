// What dossiers show, as JSON for other programs. docs/troubleshooting.md lists the keys.
#pragma once

#include <span>
#include <string>

#include "sccl/dfx/dossier.h"

namespace sccl {

// The diagnosis, each rank's state, the stragglers and the tasks that are not done.
std::string ReportAsJson(const Dossier& dossier);

// One timeline of all ranks, in the Trace Event format that Perfetto opens.
std::string TraceAsJson(std::span<const Dossier> dossiers);

// One of "running", "waiting", "stopped", "silent", "left" and "died".
std::string_view ConditionOf(const RankState& state);

}  // namespace sccl
