// Sends a message between the two ends of a link in shared memory.

#include <sys/mman.h>

#include <iostream>
#include <span>
#include <string_view>

#include "sccl/transport/mesh.h"

int main() {
  const sccl::Fd file(memfd_create("example", 0));
  const int sharers[] = {0, 1};
  const auto attach = [&](int rank) {
    return sccl::shm::Segment::Attach(file, /*id=*/1, {rank, 2}, sharers, 1 << 20).value();
  };
  const sccl::shm::Segment segments[] = {attach(0), attach(1)};
  sccl::shm::Link ends[] = {segments[0].MakeLink(sccl::Lane::kPairwise, 1),
                            segments[1].MakeLink(sccl::Lane::kPairwise, 0)};
  sccl::shm::Queue from(ends[0]);
  sccl::shm::Queue to(ends[1]);

  constexpr std::string_view kText = "hello";
  if (!from.CanSend()) return 1;
  from.Send({.count = kText.size()}, std::as_bytes(std::span(kText)), sccl::Link::Hold::kCopy);
  const std::span data = to.Peek({})->data;
  std::cout << "received "
            << std::string_view(reinterpret_cast<const char*>(data.data()), data.size()) << "\n";
  to.Consume();
}
