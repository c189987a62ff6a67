#include "benchmarks/loop/timing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <string>
#include <vector>

#include "benchmarks/loop/copy.h"

namespace sccl::bench {
namespace {

using perf::Layout;
using perf::MakeLayout;
using perf::Operation;
using perf::Pattern;

// Whole numbers from 1 to this are exact in every type, and so are sums that stay within it.
constexpr unsigned kLargestValue = 256;

uint64_t Encode(Type type, unsigned value) {
  const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == Type::kBfloat16) return bits >> 16;
  if (type == Type::kFloat16) return (bits - ((127 - 15) << 23)) >> 13;
  return bits;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Seconds for each of `calls` runs of step(), after a quarter as many to warm up.
template <typename Step>
double TimeSteps(Team& team, int calls, Step step) {
  for (int i = 0; i < std::max(1, calls / 4); ++i) step();
  team.Barrier();
  const double start = Now();
  for (int i = 0; i < calls; ++i) step();
  return (Now() - start) / calls;
}

}  // namespace

Call Timer::MakeCall(Operation operation, const Layout& layout) const {
  const size_t element = element_bytes();
  const size_t skew = variant_.misaligned ? element : 0;
  if (std::max(layout.input_count, layout.output_count) * element + 3 * skew > capacity_) {
    Die("the count " + std::to_string(layout.count) + " does not fit the buffers");
  }
  const bool in_place = variant_.in_place || operation == Operation::kBroadcast;
  Call call{operation, variant_.type, in_place, false, &layout, input_ + skew, output_ + 3 * skew};
  if (in_place) {
    call.input = call.output + layout.input_offset * element;
    call.output += layout.output_offset * element;
  }
  return call;
}

Pattern Timer::Data(uint64_t seed, int source, size_t first, size_t count) const {
  const unsigned range = kLargestValue / team_.ranks();
  return Pattern(first, count, element_bytes(), [&](size_t position) {
    const auto value = [&](int rank) { return 1 + perf::Scramble(seed, rank, position) % range; };
    if (source != perf::kAllRanks) return Encode(variant_.type, value(source));
    unsigned sum = 0;
    for (int rank = 0; rank < team_.ranks(); ++rank) sum += value(rank);
    return Encode(variant_.type, sum);
  });
}

size_t Timer::CountWrong(const Layout& layout, uint64_t seed, const std::byte* result) const {
  size_t wrong = 0;
  for (const perf::Piece& piece : layout.result) {
    wrong += Data(seed, piece.source, piece.from, piece.count)
                 .CountWrong(result + piece.at * element_bytes());
  }
  return wrong;
}

Batch Timer::Time(std::string_view name, size_t count, int calls) {
  const bool ping_pong = name == "pingpong";
  const perf::OperationTraits* traits = perf::FindOperation(ping_pong ? "sendrecv" : name);
  if (traits == nullptr) Die("unknown operation " + std::string(name));
  const int rank = team_.rank(), ranks = team_.ranks();
  const Layout layout = MakeLayout(traits->operation, count, rank, ranks, 0);
  Call call = MakeCall(traits->operation, layout);
  call.ping_pong = ping_pong;
  const std::byte* result = backend::Prepare(call);

  seed_ += 2;
  const std::array<Pattern, 2> inputs = {Data(seed_, rank, 0, layout.input_count),
                                         Data(seed_ + 1, rank, 0, layout.input_count)};
  int input = 0;
  int root = static_cast<int>(seed_ / 2 % ranks);
  inputs[input].Write(call.input);

  Batch batch;
  batch.hop_before = team_.Hop();
  batch.seconds = TimeSteps(team_, calls, [&] {
    if (variant_.rewrite) inputs[input ^= 1].Write(call.input);
    if (++root == ranks) root = 0;
    backend::Run(call, root);
  });
  batch.hop_after = team_.Hop();

  // Calls in place have fed on their own results, so one more with a known input is checked.
  if (call.in_place) {
    inputs[input ^= 1].Write(call.input);
    backend::Run(call, root);
  }
  batch.wrong =
      CountWrong(MakeLayout(traits->operation, count, rank, ranks, root), seed_ + input, result);
  return batch;
}

Batch Timer::TimeCopy(size_t bytes, int calls) {
  if (bytes > capacity_) Die("the copy does not fit the buffers");
  Batch batch;
  batch.hop_before = team_.Hop();
  batch.seconds = std::numeric_limits<double>::infinity();
  for (const CopyFunction copy : CopyFunctions()) {
    batch.seconds =
        std::min(batch.seconds, TimeSteps(team_, calls, [&] { copy(output_, input_, bytes); }));
  }
  batch.hop_after = team_.Hop();
  return batch;
}

ColdCall Timer::TimeColdCall() {
  constexpr size_t kSmallest = 100, kLargest = 400;
  // The sizes on either side touch the library's code and buffers, leaving only the size as new.
  for (const size_t count : {kSmallest, kLargest}) Time("all_reduce", count, 4000);

  std::vector<double> first, repeated;
  for (size_t count = kSmallest + 1; count < kLargest; ++count) {
    const Layout layout = MakeLayout(Operation::kAllReduce, count, team_.rank(), team_.ranks(), 0);
    const Call call = MakeCall(Operation::kAllReduce, layout);
    backend::Prepare(call);
    for (std::vector<double>* times : {&first, &repeated, &repeated, &repeated}) {
      team_.Barrier();
      const double start = Now();
      backend::Run(call, 0);
      times->push_back(Now() - start);
    }
  }
  return {Median(first), Median(repeated)};
}

}  // namespace sccl::bench
