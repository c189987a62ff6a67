#include "cli/compare/inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "sccl/core/arithmetic.h"
#include "sccl/core/status.h"

namespace sccl::compare {
namespace {

using probe::TensorRecord;

void Generate(const TensorRecord& like, std::mt19937_64& random, std::byte* to) {
  const double mean = like.mean.value_or(0);
  const double root_mean_square = like.norm ? *like.norm / std::sqrt(like.count) : 1;
  const double spread = std::sqrt(std::max(0.0, root_mean_square * root_mean_square - mean * mean));
  std::normal_distribution<double> normal;
  VisitType(like.type, [&]<class T>(T) {
    using Limits = std::numeric_limits<Accumulator<T>>;
    const probe::Wide low = std::fmaxl(like.min.value_or(NAN), Limits::lowest());
    const probe::Wide high = std::fminl(like.max.value_or(NAN), Limits::max());
    for (uint64_t i = 0; i < like.count; ++i) {
      probe::Wide value = std::fminl(std::fmaxl(mean + spread * normal(random), low), high);
      value = std::clamp<probe::Wide>(value, Limits::lowest(), Limits::max());
      const T element =
          Narrow<T>(static_cast<Accumulator<T>>(Limits::is_integer ? std::round(value) : value));
      std::memcpy(to + i * sizeof(T), &element, sizeof(T));
    }
  });
}

}  // namespace

absl::StatusOr<Inputs> Inputs::Gather(const Call& call, Source source) {
  if (!call.is_collective()) return absl::NotFoundError("it is not a collective call");
  if (!call.is_whole()) {
    return absl::NotFoundError(absl::StrCat("the dump has ", call.members.size(), " of its ",
                                            call.first().ranks, " ranks"));
  }
  Inputs inputs;
  for (const Member& member : call.members) {
    const probe::Entry& entry = member.entry;
    inputs.contributions_.push_back({{}, entry.send_counts, entry.factor.value_or(0)});
    if (!HasInput(entry)) continue;
    if (entry.inputs.empty()) {
      return absl::NotFoundError(absl::StrCat("rank ", member.world_rank, " recorded no input"));
    }
    SCCL_ASSIGN_OR_RETURN(inputs.buffers_.emplace_back(), source(member, entry.inputs[0]));
    inputs.contributions_.back().input = inputs.buffers_.back().elements();
  }
  return inputs;
}

absl::StatusOr<Inputs> Inputs::Saved(const Call& call) {
  return Gather(call, [](const Member& member, const TensorRecord& input) {
    return !input.data_name.empty()
               ? SavedBuffer::OpenInDump(member.file->path, input)
               : absl::NotFoundError(absl::StrCat("rank ", member.world_rank, " saved no input"));
  });
}

absl::StatusOr<Inputs> Inputs::FromFiles(const Call& call, std::span<const std::string> files) {
  const auto needed = std::ranges::count_if(call.members, HasInput, &Member::entry);
  if (needed != std::ssize(files)) {
    return absl::InvalidArgumentError(absl::StrCat("got ", files.size(), " input files; expected ",
                                                   needed,
                                                   ", one for each rank that has an input"));
  }
  auto next = files.begin();
  return Gather(call, [&](const Member&, const TensorRecord& input) {
    return SavedBuffer::Open(*next++, input.type, input.count);
  });
}

absl::StatusOr<Inputs> Inputs::Generated(const Call& call, uint32_t seed) {
  std::mt19937_64 random(seed);
  return Gather(call, [&](const Member&, const TensorRecord& input) {
    return SavedBuffer::Make(input.type, input.count,
                             [&](std::byte* to) { Generate(input, random, to); });
  });
}

}  // namespace sccl::compare
