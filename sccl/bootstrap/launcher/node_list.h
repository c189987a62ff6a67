#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sccl {

// The first host of one of Slurm's lists: "r2-n07" for "r[2-3]-n[07,09-12],login". Empty if the
// list's first item is malformed, or gives a name that is too long for a host.
std::optional<std::string> FirstHost(std::string_view list);

}  // namespace sccl
