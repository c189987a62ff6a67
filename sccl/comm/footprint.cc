#include "sccl/comm/footprint.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

absl::Status CheckSignature(const Call& call, int ranks) {
  const Signature& signature = call.signature;
  const OperationInfo& info = call.info();
  const bool any = signature.operation == Operation::kRecv && signature.root == kAnySource;
  if (!any && (signature.root < 0 || signature.root >= ranks)) {
    return absl::InvalidArgumentError(absl::StrCat(info.pairwise ? "peer" : "root", " is ",
                                                   signature.root, "; expected 0 to ", ranks - 1));
  }
  if (!HasOperator(signature.type, signature.op)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "op is ", NameOf(signature.op), ", which ", NameOf(signature.type), " lacks; expected ",
        signature.type == DataType::kBool ? "sum, prod, min, max, and, or or xor"
                                          : "sum, prod, min, max, avg or a pre-multiplied sum"));
  }
  const bool widens = info.reduces && signature.op < ReduceOp::kAnd &&
                      CanWiden(signature.type, signature.output_type);
  if (signature.output_type != signature.type && !widens) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the output type is ", NameOf(signature.output_type), "; expected the input type, ",
        NameOf(signature.type),
        info.reduces ? ", or a wider float up to float32 for a narrow float or an 8-bit integer"
                     : ""));
  }
  if (call.stride == 0) return absl::OkStatus();
  if (info.uneven || (!info.split_input && !info.split_output)) {
    return absl::InvalidArgumentError(absl::StrCat("stride is ", call.stride, "; expected 0, as ",
                                                   info.name, " has no equal blocks to space"));
  }
  if (call.stride < signature.count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "stride is ", call.stride, "; expected 0 or at least the count, ", signature.count));
  }
  return absl::OkStatus();
}

// The blocks that a rank reads, or writes, in one buffer.
struct Side {
  std::string_view name;
  bool used;
  bool split;
  size_t element_size;
  Block (Call::*block)(int self, int peer) const;
  std::span<const Block> uneven_blocks;
};

Side InputSide(const Call& call, int rank) {
  return {"sendbuff",
          call.HasInput(rank),
          call.info().split_input,
          SizeOf(call.signature.type),
          &Call::InputBlock,
          call.extras ? std::span(call.extras->input_blocks) : std::span<const Block>()};
}

Side OutputSide(const Call& call, int rank) {
  return {"recvbuff",
          call.HasOutput(rank),
          call.info().split_output,
          SizeOf(call.signature.output_type),
          &Call::OutputBlock,
          call.extras ? std::span(call.extras->output_blocks) : std::span<const Block>()};
}

absl::StatusOr<size_t> Span(const Call& call, Position position, const Side& side) {
  absl::uint128 end = 0;
  if (!side.split) {
    end = (call.*side.block)(position.rank, position.rank).count;
  } else if (call.info().uneven) {
    for (const Block& block : side.uneven_blocks) {
      if (block.count != 0) end = std::max(end, absl::uint128(block.offset) + block.count);
    }
  } else if (const uint64_t count = call.signature.count; count != 0) {
    end = absl::uint128(std::max(call.stride, count)) * (position.size - 1) + count;
  }
  if (end * side.element_size > kMaxBufferBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("with this count, %s would span %d bytes; expected at most 2^48", side.name,
                        end * side.element_size));
  }
  return side.used ? static_cast<size_t>(end) * side.element_size : 0;
}

struct Stretch {
  uintptr_t begin;
  uintptr_t end;
  int rank;
};

// The side's non-empty blocks, by address.
std::vector<Stretch> Stretches(const Call& call, Position position, const Side& side,
                               const std::byte* base) {
  std::vector<Stretch> stretches;
  for (int rank = 0; side.used && rank < (side.split ? position.size : 1); ++rank) {
    const Block block = (call.*side.block)(position.rank, rank);
    const uintptr_t begin = reinterpret_cast<uintptr_t>(base) + block.offset * side.element_size;
    if (block.count != 0)
      stretches.push_back({begin, begin + block.count * side.element_size, rank});
  }
  std::ranges::sort(stretches, {}, &Stretch::begin);
  return stretches;
}

absl::Status CheckUnevenBlocks(const Call& call, Position position) {
  const Block sent = call.InputBlock(position.rank, position.rank);
  const Block received = call.OutputBlock(position.rank, position.rank);
  if (sent.count != received.count) {
    return absl::InvalidArgumentError(
        absl::StrFormat("recvcounts[%d] is %d; expected %d, which this rank sends itself",
                        position.rank, received.count, sent.count));
  }
  const auto out_of_order = [](const Block& a, const Block& b) {
    return a.offset + a.count > b.offset;
  };
  const std::vector<Block>& blocks = call.extras->output_blocks;
  if (std::ranges::adjacent_find(blocks, out_of_order) == blocks.end()) return absl::OkStatus();
  const std::vector<Stretch> written =
      Stretches(call, position, OutputSide(call, position.rank), nullptr);
  const auto clash = std::ranges::adjacent_find(
      written, [](const Stretch& a, const Stretch& b) { return a.end > b.begin; });
  if (clash == written.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("recvdispls makes the blocks of rank ",
                                                 clash[0].rank, " and rank ", clash[1].rank,
                                                 " overlap; expected separate blocks"));
}

std::optional<int64_t> InPlaceDistance(const Call& call, int rank) {
  const OperationInfo& info = call.info();
  if (call.signature.type != call.signature.output_type ||
      (info.uneven && info.split_input && info.split_output &&
       call.extras->input_blocks != call.extras->output_blocks)) {
    return std::nullopt;
  }
  if (info.uneven && info.reduces) {
    // The result would overwrite what another rank is still to be sent.
    const Block own = call.InputBlock(rank, rank);
    const auto shares = [&own](const Block& other) {
      return other.count != 0 && other.offset < own.offset + own.count &&
             own.offset < other.offset + other.count;
    };
    if (own.count != 0 && std::ranges::count_if(call.extras->input_blocks, shares) > 1) {
      return std::nullopt;
    }
  }
  // In place, a rank's own block is at one address in both buffers.
  const uint64_t elements =
      call.OutputBlock(rank, rank).offset - call.InputBlock(rank, rank).offset;
  return static_cast<int64_t>(elements * SizeOf(call.signature.type));
}

}  // namespace

absl::StatusOr<Footprint> Footprint::Of(const Call& call, Position position) {
  SCCL_RETURN_IF_ERROR(CheckSignature(call, position.size));
  Footprint footprint;
  SCCL_ASSIGN_OR_RETURN(footprint.input_bytes,
                        Span(call, position, InputSide(call, position.rank)));
  SCCL_ASSIGN_OR_RETURN(footprint.output_bytes,
                        Span(call, position, OutputSide(call, position.rank)));
  if (call.info().uneven) SCCL_RETURN_IF_ERROR(CheckUnevenBlocks(call, position));
  footprint.in_place_distance = InPlaceDistance(call, position.rank);
  return footprint;
}

absl::Status CheckCall(const Call& call, Position position) {
  SCCL_ASSIGN_OR_RETURN(const Footprint footprint, Footprint::Of(call, position));
  return footprint.CheckBuffers(call, position);
}

absl::Status Footprint::CheckBlocks(const Call& call, Position position) const {
  const bool no_input = call.input == nullptr && input_bytes != 0;
  if (no_input || (call.output == nullptr && output_bytes != 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat(no_input ? "sendbuff" : "recvbuff", " is null; expected a buffer of ",
                     no_input ? input_bytes : output_bytes, " bytes"));
  }
  // The buffers' spans overlap, but blocks with gaps between them may still interleave.
  const auto read = Stretches(call, position, InputSide(call, position.rank), call.input);
  const auto written = Stretches(call, position, OutputSide(call, position.rank), call.output);
  for (const Stretch& block : read) {
    const auto next = std::ranges::upper_bound(written, block.begin, {}, &Stretch::end);
    if (next == written.end() || next->begin >= block.end) continue;
    return absl::InvalidArgumentError(absl::StrFormat(
        "sendbuff (%p) and recvbuff (%p) overlap; expected separate buffers%s", call.input,
        call.output,
        in_place_distance
            ? absl::StrFormat(" or, in place, sendbuff == recvbuff %+d bytes", *in_place_distance)
            : ", as this call cannot run in place"));
  }
  return absl::OkStatus();
}

}  // namespace sccl
