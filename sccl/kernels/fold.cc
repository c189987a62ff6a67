#include "sccl/kernels/fold.h"

#include <algorithm>

#include "sccl/kernels/blockwise.h"

namespace sccl {

FoldKernel::FoldKernel(const Signature& signature, PartialType partial, int ranks)
    : whole_(FindReduceKernel(signature.type, signature.output_type, signature.op)),
      partial_(partial),
      ranks_(ranks) {
  const bool sums = signature.op == ReduceOp::kAvg || signature.op == ReduceOp::kPreMulSum;
  const ReduceOp op = sums ? ReduceOp::kSum : signature.op;
  if (partial == PartialType::kOwn) {
    partials_ = FindReduceKernel(signature.type, signature.type, op);
  } else if (partial == PartialType::kFloat32) {
    partials_ = FindReduceKernel(DataType::kFloat32, DataType::kFloat32, op);
  }
}

void FoldKernel::operator()(const Operands& operands, const FoldStages& stages) const {
  if (stages.finishes && operands.source_count == ranks_) {
    const bool* const end = stages.partial_sources + ranks_;
    if (std::find(stages.partial_sources, end, true) == end) return whole_(operands);
  }
  const bool own = partial_ == PartialType::kOwn;
  const bool converts_input = stages.any_raw && (!own || whole_.op == ReduceOp::kPreMulSum);
  const bool converts_result = stages.finishes && (!own || whole_.op == ReduceOp::kAvg);
  if (partials_.run != nullptr && !converts_input && !converts_result) return partials_(operands);
  FoldBlockwise(whole_, operands, {stages.partial_sources, own, stages.finishes, ranks_});
}

}  // namespace sccl
