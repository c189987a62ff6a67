#include "cli/perf/sweep.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "cli/perf/call.h"
#include "cli/perf/data.h"
#include "cli/perf/report.h"
#include "sccl/core/status.h"

namespace sccl::perf {
namespace {

using Clock = std::chrono::steady_clock;

double Summarize(Average average, const std::vector<double>& seconds) {
  switch (average) {
    case Average::kRankZero:
      return seconds[0];
    case Average::kMin:
      return std::ranges::min(seconds);
    case Average::kMax:
      return std::ranges::max(seconds);
    case Average::kMean:
      break;
  }
  return std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size());
}

class Sweep {
 public:
  Sweep(const Options& options, Rank& rank) : options_(options), rank_(rank) {}

  absl::StatusOr<uint64_t> Run() {
    SCCL_ASSIGN_OR_RETURN(input_, rank_.Allocate(BufferBytes(options_)));
    SCCL_ASSIGN_OR_RETURN(output_, rank_.Allocate(BufferBytes(options_)));
    SCCL_ASSIGN_OR_RETURN(const std::vector<int> pids, FromAllRanks<int>(getpid()));
    if (rank_.rank() == 0) report_.emplace(options_, pids);

    absl::Status refusal;
    for (int cycle = 0; cycle < options_.cycles; ++cycle) {
      for (const Case& what : options_.cases) {
        const uint64_t rows_before = rows_;
        absl::Status status = RunCase(what);
        if (status.ok()) continue;
        // A refused call touches nothing, and every rank's is refused alike.
        if (!absl::IsInvalidArgument(status) || !options_.several_pairs || rows_ != rows_before) {
          return status;
        }
        if (report_) report_->Skip(what, status.message());
        refusal = status;
      }
    }
    if (rows_ == 0) return refusal;
    if (report_) SCCL_RETURN_IF_ERROR(report_->Finish());
    return wrong_;
  }

 private:
  absl::Status RunCase(const Case& what) {
    SCCL_ASSIGN_OR_RETURN(const scclRedOp_t op, MakeOperator(what));
    const absl::Cleanup destroy = [&] {
      if (what.op == ReduceOp::kPreMulSum) scclRedOpDestroy(op, rank_.comm());
    };
    const size_t unit = SizeOf(what.type) * (options_.operation.blocks ? options_.ranks() : 1);
    for (size_t size = options_.min_bytes; size <= options_.max_bytes;
         size = options_.NextSize(size)) {
      Row row = {what, size / unit * unit, size / unit, {}, {}};
      SCCL_ASSIGN_OR_RETURN(row.out_of_place, Measure(what, MakeCall(row, op, false)));
      if (options_.operation.in_place) {
        SCCL_ASSIGN_OR_RETURN(row.in_place, Measure(what, MakeCall(row, op, true)));
      }
      if (report_) report_->Add(row);
      ++rows_;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<scclRedOp_t> MakeOperator(const Case& what) const {
    if (what.op == ReduceOp::kAnd) return scclAnd;
    if (what.op == ReduceOp::kOr) return scclOr;
    if (what.op == ReduceOp::kXor) return scclXor;
    if (what.op != ReduceOp::kPreMulSum) return static_cast<scclRedOp_t>(what.op);
    uint64_t scalar = Data(what.type, what.op, options_.ranks(), 0).Scalar(rank_.rank());
    scclRedOp_t op;
    SCCL_RETURN_IF_ERROR(
        Status(scclRedOpCreatePreMulSum(&op, &scalar, static_cast<scclDataType_t>(what.type),
                                        scclScalarHostImmediate, rank_.comm())));
    return op;
  }

  Call MakeCall(const Row& row, scclRedOp_t op, bool in_place) const {
    const Operation operation = options_.operation.operation;
    const size_t element = SizeOf(row.what.type);
    Call call = {
        .operation = operation,
        .layout = MakeLayout(operation, row.count, rank_.rank(), options_.ranks(), row.what.root),
        .input = input_ + options_.misalignment * element,
        .output = output_ + options_.misalignment * element,
        .type = static_cast<scclDataType_t>(row.what.type),
        .op = op,
        .root = row.what.root,
        .comm = rank_.comm(),
        .stream = rank_.stream(),
        .items = {},
    };
    if (in_place) {
      call.input = call.output + call.layout.input_offset * element;
      call.output += call.layout.output_offset * element;
    }
    call.items = ListItems(call, rank_.rank(), options_.ranks());
    return call;
  }

  absl::StatusOr<Measurement> Measure(const Case& what, const Call& call) {
    Measurement mine = {};
    SCCL_RETURN_IF_ERROR(Fill(what, call).status());
    SCCL_RETURN_IF_ERROR(Time(call, options_.warmups).status());
    SCCL_ASSIGN_OR_RETURN(mine.seconds, Time(call, options_.iterations));
    mine.seconds /= static_cast<double>(options_.iterations) * options_.group_size;
    for (int check = 0; check < options_.checks; ++check) {
      SCCL_ASSIGN_OR_RETURN(const uint64_t wrong, Check(what, call));
      mine.wrong += wrong;
    }

    SCCL_ASSIGN_OR_RETURN(const std::vector<Measurement> all, FromAllRanks(mine));
    std::vector<double> seconds;
    uint64_t wrong = 0;
    for (const Measurement& one : all) {
      seconds.push_back(one.seconds);
      wrong += one.wrong;
    }
    // This rank's own count stands even if the library garbles the exchange as well.
    wrong = std::max(wrong, mine.wrong);
    wrong_ += wrong;
    return Measurement{Summarize(options_.average, seconds), wrong};
  }

  // Seconds for all the iterations.
  absl::StatusOr<double> Time(const Call& call, int iterations) {
    SCCL_RETURN_IF_ERROR(rank_.Barrier());
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < iterations; ++i) {
      const scclResult_t result = Issue(call, options_.group_size);
      if (result != scclSuccess) return Status(result);
      if (options_.blocking) SCCL_RETURN_IF_ERROR(rank_.Barrier());
    }
    const Clock::time_point issued = Clock::now();
    SCCL_RETURN_IF_ERROR(rank_.Wait());
    const Clock::time_point end = options_.cpu_time ? issued : Clock::now();
    return std::chrono::duration<double>(end - start).count();
  }

  // Makes one call on new data, and counts this rank's wrong elements.
  absl::StatusOr<uint64_t> Check(const Case& what, const Call& call) {
    SCCL_ASSIGN_OR_RETURN(const std::vector<Pattern> expected, Fill(what, call));
    // A GPU's copies must not queue behind a kernel that is already waiting for this rank.
    SCCL_RETURN_IF_ERROR(rank_.Barrier());
    SCCL_RETURN_IF_ERROR(Status(Issue(call, 1)));
    SCCL_RETURN_IF_ERROR(rank_.Wait());
    uint64_t total = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::byte* actual = call.output + call.layout.result[i].at * SizeOf(what.type);
      SCCL_ASSIGN_OR_RETURN(const size_t wrong, rank_.CountWrong(expected[i], actual));
      total += wrong;
    }
    return total;
  }

  // Makes every element of the output wrong, then writes new input. Returns each expected piece.
  absl::StatusOr<std::vector<Pattern>> Fill(const Case& what, const Call& call) {
    const Data data(what.type, what.op, options_.ranks(), ++seed_);
    std::vector<Pattern> expected;
    for (const Piece& piece : call.layout.result) {
      expected.push_back(data.Range(piece.source, piece.from, piece.count));
      SCCL_RETURN_IF_ERROR(
          rank_.Write(expected.back().Inverted(), call.output + piece.at * SizeOf(what.type)));
    }
    SCCL_RETURN_IF_ERROR(
        rank_.Write(data.Range(rank_.rank(), 0, call.layout.input_count), call.input));
    return expected;
  }

  template <typename T>
  absl::StatusOr<std::vector<T>> FromAllRanks(const T& mine) const {
    std::vector<T> all(options_.ranks());
    scclComm_t comm = rank_.host_comm();
    SCCL_RETURN_IF_ERROR(
        ToStatus(scclAllGather(&mine, all.data(), sizeof(T), scclUint8, comm, nullptr), comm));
    return all;
  }

  absl::Status Status(scclResult_t result) const { return ToStatus(result, rank_.comm()); }

  const Options& options_;
  Rank& rank_;
  std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
  std::optional<Report> report_;
  uint64_t seed_ = 0;
  uint64_t rows_ = 0;
  uint64_t wrong_ = 0;
};

}  // namespace

size_t BufferBytes(const Options& options) {
  const Operation operation = options.operation.operation;
  // The rank that gets the larger block from everyone receives a quarter more than the mean.
  const bool uneven = operation == Operation::kAlltoAllV || operation == Operation::kAlltoAllVC;
  return options.max_bytes + (uneven ? options.max_bytes / 4 : 0) +
         options.misalignment * sizeof(uint64_t);
}

absl::StatusOr<uint64_t> RunSweep(const Options& options, Rank& rank) {
  return Sweep(options, rank).Run();
}

}  // namespace sccl::perf
