// AHC, asymmetric hierarchical concatenation: NHR within groups of unequal size, and a ring or NHR
// between them. AHC cuts the data at every group's boundaries, so that all members carry a share
// between the groups. AHC_BROKE cuts it for the smallest group, which takes fewer messages.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

const Pattern& PatternFor(int size) { return size <= 3 ? kRingPattern : kNhrPattern; }

constexpr Pattern kPattern = {[](Group& group) { PatternFor(group.size()).record(group); },
                              [](int size) { return PatternFor(size).shape(size); }};

}  // namespace

const Algorithm kAhc = {.name = "AHC",
                        .reduce_scatter = &kPattern,
                        .gather = &kGatherByDoubling,
                        .automatic = false,
                        .inner = &kNhr,
                        .concatenates = true};

const Algorithm kAhcBroke = {.name = "AHC_BROKE",
                             .reduce_scatter = &kPattern,
                             .gather = &kGatherByDoubling,
                             .automatic = false,
                             .inner = &kNhr};

}  // namespace sccl
