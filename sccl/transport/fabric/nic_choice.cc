#include "sccl/transport/fabric/nic_choice.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace sccl::fabric {

std::vector<int> ChooseNics(std::span<const int> distances, int local_index, int local_ranks,
                            int most) {
  const auto divide_up = [](int a, int b) { return (a + b - 1) / b; };
  const int count = static_cast<int>(distances.size());
  const int share = std::min(divide_up(count, local_ranks), most);
  std::map<int, std::vector<int>> by_distance;
  for (int nic = 0; nic < count; ++nic) by_distance[distances[nic]].push_back(nic);

  std::vector<int> chosen;
  for (const auto& [distance, nics] : by_distance) {
    const int size = static_cast<int>(nics.size());
    const int seats = divide_up(size, share);
    // Ranks placed by turns share a socket with every `sockets`th rank. The skew keeps that stride
    // from visiting only some of the seats.
    const int sockets = divide_up(count, size);
    const int seat = (local_index + local_index / std::lcm(seats, sockets)) % seats;
    for (int i = 0; i < size && std::ssize(chosen) < share; ++i) {
      chosen.push_back(nics[(seat * size / seats + i) % size]);
    }
  }
  return chosen;
}

}  // namespace sccl::fabric
