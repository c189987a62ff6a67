// Diagnoses three ranks, of which one has passed another count.

#include <iostream>
#include <vector>

#include "sccl/dfx/diagnosis.h"

int main() {
  std::vector<sccl::RankState> ranks(3);
  for (sccl::RankState& rank : ranks) {
    rank.submitted = rank.head = 1;
    rank.recent = {{.signature = {.count = 4, .operation = sccl::Operation::kAllReduce}}};
  }
  ranks[2].recent[0].signature.count = 5;
  std::cout << sccl::Diagnose(ranks, /*communicator=*/0).text << "\n";
}
