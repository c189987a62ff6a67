// AHC, asymmetric hierarchical concatenation: NHR within groups of unequal size, and a ring or NHR
// between them. AHC cuts the data at every group's boundaries, so that all members carry a share
// between the groups. AHC_BROKE cuts it for the smallest group, which takes fewer messages.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

constexpr int kLargestRing = 3;

template <const Pattern& kSmall>
constexpr Pattern kRingOrNhr = {
    [](Group& group) { (group.size() <= kLargestRing ? kSmall : kNhrPattern).record(group); },
    [](int size) { return (size <= kLargestRing ? kSmall : kNhrPattern).shape(size); }};

}  // namespace

const Algorithm kAhc = {.name = "AHC",
                        .reduce_scatter = &kRingOrNhr<kRingPattern>,
                        .all_gather = &kRingOrNhr<kMirroredRing>,
                        .gather = &kGatherByDoubling,
                        .automatic = false,
                        .inner = &kNhr,
                        .concatenates = true};

const Algorithm kAhcBroke = {.name = "AHC_BROKE",
                             .reduce_scatter = &kRingOrNhr<kRingPattern>,
                             .all_gather = &kRingOrNhr<kMirroredRing>,
                             .gather = &kGatherByDoubling,
                             .automatic = false,
                             .inner = &kNhr};

}  // namespace sccl
