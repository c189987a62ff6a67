// Asks which algorithm eight ranks of one host would use for a large all-reduce.

#include <iostream>

#include "sccl/alg/selector.h"

int main() {
  sccl::Call call;
  call.signature = {.count = 1 << 24,
                    .operation = sccl::Operation::kAllReduce,
                    .type = sccl::DataType::kFloat32,
                    .output_type = sccl::DataType::kFloat32};
  sccl::Selector selector(sccl::Cluster::OneHost(8), sccl::Media(), sccl::Settings());
  std::cout << "the choice is " << selector.Choose(call, /*rank=*/0).value().name << "\n";
}
