// Pipeline: a mesh within each host and a ring between hosts, on different segments at once.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {

const Algorithm kPipeline = {.name = "pipeline",
                             .reduce_scatter = &kRingPattern,
                             .all_gather = &kMirroredRing,
                             .gather = &kGatherAlongChain,
                             .automatic = false,
                             .inner = &kFullMesh,
                             .overlaps_levels = true};

}  // namespace sccl
