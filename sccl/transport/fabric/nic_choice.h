// Which of a host's NICs a rank uses.
#pragma once

#include <span>
#include <vector>

namespace sccl::fabric {

// Returns indices into `distances`, nearest first: this rank's share of the NICs, which is at least
// one and at most `most`. Ranks choose alone, from their own distance to each NIC. They load the
// NICs evenly whether they are unbound, or placed on equal sockets in blocks or by turns.
std::vector<int> ChooseNics(std::span<const int> distances, int local_index, int local_ranks,
                            int most);

}  // namespace sccl::fabric
