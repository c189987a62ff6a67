#pragma once

#include "sccl/probe/summary.h"
#include "sccl/probe/view.h"

namespace sccl::probe {

// Reads host memory once, at any alignment, with this processor's widest vectors.
Summary Summarize(const View& view);

}  // namespace sccl::probe
