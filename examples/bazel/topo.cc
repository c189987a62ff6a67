// Describes this host, and an imagined one.

#include <iostream>

#include "sccl/topo/machine.h"

int main() {
  std::cout << sccl::Machine::Get().Describe() << "\n";
  const auto imagined = sccl::Machine::FromSynthetic("numa:2 l3:3(size=32MiB) core:4 pu:2");
  std::cout << imagined.value().last_level_caches().size() << " last-level caches\n";
}
