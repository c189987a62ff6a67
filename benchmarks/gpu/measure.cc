// Allocating, freeing and building graphs may wait for the whole GPU, and so for a peer's kernel
// that waits for this rank. Ranks therefore meet before and after every batch, and do such things
// only in between.

#include "benchmarks/gpu/measure.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "benchmarks/gpu/team.h"
#include "cli/perf/data.h"
#include "sccl/core/status.h"

namespace sccl::bench {
namespace {

// More would fill a stream's queue, or make graphs slow to build.
constexpr int kMaxCalls = 200;

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// A library on one rank or, without one, the plain copy.
struct Contender {
  const Library* library = nullptr;
  scclComm_t comm = nullptr;
  float* input = nullptr;
  float* output = nullptr;

  std::string name() const { return library != nullptr ? library->name() : "the plain copy"; }
};

class Rank {
 public:
  Rank(const Experiment& experiment, Team& team, Device device)
      : experiment_(experiment), team_(team), device_(device) {}

  // `id` is shared by all ranks.
  absl::Status Join(const Variant& variant, scclUniqueId& id);
  // Each contender's time, the plain copy's last.
  absl::StatusOr<std::vector<double>> Time(const Point& point);
  absl::Status Leave();

 private:
  // `calls` calls, with the root moving from each to the next.
  Work Batch(const Contender& contender, const Point& point, int calls) const;
  absl::StatusOr<double> Run(const Contender& contender, const Point& point, const Work& batch);
  absl::StatusOr<double> RunChecked(const Contender& contender, const Point& point,
                                    const Work& batch, int calls);
  absl::StatusOr<int> CallsPerBatch(const Point& point);

  void Announce(const Contender& contender, std::string_view what) {
    team_.Announce(absl::StrCat(contender.name(), ", ", what));
  }
  perf::Layout LayoutOf(const Point& point, int root) const {
    return perf::MakeLayout(point.operation.operation, point.count, team_.rank(), team_.ranks(),
                            root);
  }

  const Experiment& experiment_;
  Team& team_;
  Device device_;
  std::vector<Contender> contenders_;
  std::vector<std::byte> staging_;
  uint64_t seed_ = 0;
};

absl::Status Rank::Join(const Variant& variant, scclUniqueId& id) {
  // Room for the element by which odd points start late, in whole pages as NCCL's windows ask.
  constexpr size_t kPage = 4096;
  const size_t bytes =
      (std::ranges::max(experiment_.points, {}, &Point::bytes).bytes / kPage + 2) * kPage;
  Contender plain;
  for (float** buffer : {&plain.input, &plain.output}) {
    SCCL_ASSIGN_OR_RETURN(void* memory, device_.Allocate(bytes));
    *buffer = static_cast<float*>(memory);
  }
  staging_.resize(bytes);

  for (const Library& library : experiment_.libraries) {
    Contender& contender = contenders_.emplace_back(plain);
    contender.library = &library;
    Announce(contender, experiment_.shares_gpus() && !library.path().empty()
                            ? "creating a communicator whose ranks share a GPU (NCCL can from 2.30)"
                            : "creating a communicator");
    if (team_.rank() == 0) {
      SCCL_ASSIGN_OR_RETURN(id, library.MakeId());
    }
    team_.Meet();
    SCCL_ASSIGN_OR_RETURN(contender.comm,
                          library.Join(id, team_.rank(), team_.ranks(), device_.ordinal()));
    team_.Meet();
    if (!variant.registered) continue;
    Announce(contender, "registering buffers");
    for (float** buffer : {&contender.input, &contender.output}) {
      SCCL_ASSIGN_OR_RETURN(void* memory,
                            library.AllocateRegistered(contender.comm, bytes, device_.ordinal()));
      *buffer = static_cast<float*>(memory);
      team_.Meet();
    }
  }
  contenders_.push_back(plain);
  return absl::OkStatus();
}

absl::Status Rank::Leave() {
  for (const Contender& contender : contenders_) {
    if (contender.library == nullptr) continue;
    Announce(contender, "destroying a communicator");
    team_.Meet();
    SCCL_RETURN_IF_ERROR(contender.library->Leave(contender.comm));
  }
  team_.Meet();
  return absl::OkStatus();
}

Work Rank::Batch(const Contender& contender, const Point& point, int calls) const {
  const perf::Layout layout = LayoutOf(point, 0);
  // A copy reads and writes each byte. Of a rooted call's inputs, only one is read.
  const size_t read = layout.input_count / (point.operation.rooted ? team_.ranks() : 1);
  const size_t copied = std::max<size_t>((read + layout.output_count) / 2, 1) * sizeof(float);
  const int late = point.odd ? 1 : 0;
  const Call first{point.operation.operation,
                   contender.input + late,
                   contender.output + late,
                   point.count,
                   /*root=*/0,
                   team_.ranks(),
                   device_.stream()};
  return [this, &contender, first, copied, calls] {
    Call call = first;
    for (int i = 0; i < calls; ++i) {
      call.root = i % call.ranks;
      SCCL_RETURN_IF_ERROR(contender.library != nullptr
                               ? contender.library->Queue(contender.comm, call)
                               : device_.Copy(call.output, call.input, copied));
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<double> Rank::Run(const Contender& contender, const Point& point,
                                 const Work& batch) {
  Announce(contender, point.Text());
  team_.Meet();
  const auto start = std::chrono::steady_clock::now();
  SCCL_RETURN_IF_ERROR(batch());
  SCCL_RETURN_IF_ERROR(device_.Synchronize());
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (contender.library != nullptr) SCCL_RETURN_IF_ERROR(contender.library->Health(contender.comm));
  return team_.Max(taken.count());
}

// Every batch gets new inputs, so what an earlier one left in the output is wrong too.
absl::StatusOr<double> Rank::RunChecked(const Contender& contender, const Point& point,
                                        const Work& batch, int calls) {
  const perf::Layout layout = LayoutOf(point, (calls - 1) % team_.ranks());
  const perf::Data data(DataType::kFloat32, ReduceOp::kSum, team_.ranks(), ++seed_);
  const int late = point.odd ? 1 : 0;
  const perf::Pattern input = data.Range(team_.rank(), 0, layout.input_count);
  input.Write(staging_.data());
  SCCL_RETURN_IF_ERROR(device_.Copy(contender.input + late, staging_.data(), input.bytes()));
  SCCL_RETURN_IF_ERROR(device_.Synchronize());

  SCCL_ASSIGN_OR_RETURN(const double seconds, Run(contender, point, batch));
  if (contender.library == nullptr) return seconds;

  SCCL_RETURN_IF_ERROR(
      device_.Copy(staging_.data(), contender.output + late, layout.output_count * sizeof(float)));
  SCCL_RETURN_IF_ERROR(device_.Synchronize());
  size_t wrong = 0;
  for (const perf::Piece& piece : layout.result) {
    wrong += data.Range(piece.source, piece.from, piece.count)
                 .CountWrong(&staging_[piece.at * sizeof(float)]);
  }
  if (wrong == 0) return seconds;
  return absl::DataLossError(
      absl::StrCat("wrong result in ", wrong, " of ", layout.output_count, " elements"));
}

// The same for all contenders, so that a batch's fixed costs weigh equally on each.
absl::StatusOr<int> Rank::CallsPerBatch(const Point& point) {
  const int fewest = team_.ranks();
  double slowest = 0;
  for (const Contender& contender : contenders_) {
    const Work batch = Batch(contender, point, fewest);
    // A library may connect or load kernels at its first call, which also must not be captured.
    SCCL_RETURN_IF_ERROR(Run(contender, point, batch).status());
    SCCL_ASSIGN_OR_RETURN(const double seconds, Run(contender, point, batch));
    slowest = std::max(slowest, seconds / fewest);
  }
  const double wanted = experiment_.options.batch_microseconds * 1e-6 / slowest;
  return static_cast<int>(std::clamp<double>(wanted, fewest, kMaxCalls));
}

absl::StatusOr<std::vector<double>> Rank::Time(const Point& point) {
  SCCL_ASSIGN_OR_RETURN(const int calls, CallsPerBatch(point));
  std::vector<Work> batches;
  for (const Contender& contender : contenders_) {
    Work& batch = batches.emplace_back(Batch(contender, point, calls));
    if (point.mode.graph) {
      Announce(contender, "capturing " + point.Text());
      SCCL_ASSIGN_OR_RETURN(batch, device_.Capture(batch));
    }
    SCCL_RETURN_IF_ERROR(Run(contender, point, batch).status());
  }

  std::vector<std::vector<double>> samples(contenders_.size());
  for (int round = 0; round < experiment_.options.rounds; ++round) {
    for (size_t turn = 0; turn < contenders_.size(); ++turn) {
      const size_t i = (round + turn) % contenders_.size();
      SCCL_ASSIGN_OR_RETURN(const double seconds,
                            RunChecked(contenders_[i], point, batches[i], calls));
      samples[i].push_back(seconds / calls);
    }
  }
  team_.Meet();  // No rank found a wrong result.
  std::vector<double> medians;
  for (std::vector<double>& times : samples) medians.push_back(Median(std::move(times)));
  return medians;
}

absl::Status MeasureInto(const Experiment& experiment, Outcome& outcome) {
  const size_t columns = experiment.libraries.size() + 1;
  SCCL_ASSIGN_OR_RETURN(const auto id, ShareWithChildren<scclUniqueId>());
  SCCL_ASSIGN_OR_RETURN(const auto table,
                        ShareWithChildren<double>(experiment.points.size() * columns));
  const Team::Shape shape{experiment.ranks, outcome.variant.processes,
                          experiment.options.timeout_seconds};
  absl::Status status = Team::Run(shape, [&](Team& team) {
    team.Announce("preparing its GPU");
    SCCL_ASSIGN_OR_RETURN(const Device device, Device::Open(team.rank() % experiment.gpus.count));
    Rank self(experiment, team, device);
    SCCL_RETURN_IF_ERROR(self.Join(outcome.variant, id[0]));
    double* row = table.get();
    for (const Point& point : experiment.points) {
      SCCL_ASSIGN_OR_RETURN(const std::vector<double> times, self.Time(point));
      if (team.rank() == 0) row = std::ranges::copy(times, row).out;
    }
    return self.Leave();
  });

  const double* row = table.get();
  for (const Point& point : experiment.points) {
    const double* const copy = row + columns - 1;
    if (*copy == 0) break;
    outcome.timings.push_back({point, {row, copy}, *copy});
    row += columns;
  }
  return status;
}

}  // namespace

Outcome Measure(const Experiment& experiment, const Variant& variant) {
  Outcome outcome{variant, absl::OkStatus(), {}};
  outcome.status = MeasureInto(experiment, outcome);
  return outcome;
}

}  // namespace sccl::bench
