#pragma once

#include <cstdint>
#include <string>

namespace sccl::gpu {

// What a rank tells the others about its GPU.
struct Card {
  std::string bus_id;
  std::string handle;  // Of its inbox, in hexadecimal. Empty if other processes cannot map that.
  int resident_blocks = 0;
  int queues = 0;
};

}  // namespace sccl::gpu
