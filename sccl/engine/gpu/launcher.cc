#include "sccl/engine/gpu/launcher.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "sccl/core/status.h"
#include "sccl/dfx/rank_state.h"

namespace sccl::gpu {
namespace {

// A shorter input is copied in less time than its loan takes to come back.
constexpr size_t kLeastLentBytes = 64 << 10;

static_assert(sizeof(CallRecord) == kRecordWords * sizeof(uint64_t));

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> less;
  return !a.empty() && !b.empty() && less(a.data(), b.data() + b.size()) &&
         less(b.data(), a.data() + a.size());
}

bool Conflict(const Work& earlier, const Work& later) {
  return Overlap(later.input, earlier.output) || Overlap(later.output, earlier.input) ||
         Overlap(later.output, earlier.output) || later.call->factor_address != nullptr ||
         earlier.call->factor_address != nullptr;
}

absl::StatusOr<std::shared_ptr<std::byte>> Import(const Station& own, const Card& card) {
  std::string handle;
  if (card.handle.empty() || !absl::HexStringToBytes(card.handle, &handle)) {
    return absl::UnknownError("a peer cannot share its GPU memory");
  }
  SCCL_ASSIGN_OR_RETURN(void* const mapped, own.runtime->Import(own.device, handle));
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(mapped),
                                    [runtime = own.runtime, device = own.device](std::byte* last) {
                                      runtime->Unmap(device, last).IgnoreError();
                                    });
}

}  // namespace

Launcher::Launcher(const Station& own, int rank, const Settings& settings)
    : own_(own), protocol_(settings.protocol), batches_(settings.gpu_batch_launch) {
  program_.layout = own.layout;
  program_.home = own.home.get();
  program_.window = own.window.get();
  program_.rank = rank;
  // The control thread has the first word, since it can say who is at fault.
  const double ticks =
      absl::ToDoubleSeconds(2 * settings.exec_timeout + absl::Seconds(1)) * own.ticks_per_second;
  program_.patience = ticks > 0 && ticks < 0x1p63 ? static_cast<uint64_t>(ticks)
                                                  : std::numeric_limits<uint64_t>::max();
}

absl::StatusOr<std::unique_ptr<Launcher>> Launcher::Connect(const Station& own, int rank,
                                                            std::span<const Occupant> occupants,
                                                            int most_blocks,
                                                            const Settings& settings) {
  std::unique_ptr<Launcher> launcher(new Launcher(own, rank, settings));
  // Blocks wait for each other across ranks, so those of all the ranks on a GPU must fit at once.
  Layout& layout = launcher->program_.layout;
  layout.transfer_blocks = std::clamp<uint32_t>(most_blocks / 4, 1, layout.transfer_lanes);
  layout.task_blocks = std::min(most_blocks - layout.transfer_blocks, layout.task_lanes);

  for (const Occupant& occupant : occupants) {
    std::shared_ptr<std::byte>& inbox = launcher->inboxes_.emplace_back();
    int& device = launcher->devices_.emplace_back(-1);
    if (occupant.process != occupants[rank].process) {
      SCCL_ASSIGN_OR_RETURN(inbox, Import(own, occupant.card));
      continue;
    }
    SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<Station> station, Station::Find(occupant.key));
    inbox = station->inbox;
    device = station->device;
    if (device != own.device)
      SCCL_RETURN_IF_ERROR(own.runtime->EnablePeerAccess(own.device, device));
  }
  std::ranges::transform(launcher->inboxes_, launcher->program_.inboxes,
                         [](const auto& inbox) { return inbox.get(); });
  return launcher;
}

Action Launcher::Bind(const Work& work, const Step& step) const {
  const int self = program_.rank;
  const Layout& layout = program_.layout;
  const Call& call = *work.call;
  const size_t size = SizeOf(call.signature.type);
  const size_t output_size = SizeOf(call.signature.output_type);
  Action action{};
  action.count = step.count;
  action.round = static_cast<uint8_t>(step.round);
  action.reduces = step.reduces();
  for (const Endpoint& source : work.schedule->Sources(step)) {
    const bool own = source.place != Endpoint::Place::kPeer;
    action.sources |= Only(own ? self : source.peer);
    if (own && step.count != 0) action.input = call.input + source.offset * size;
  }
  for (const Endpoint& destination : work.schedule->Destinations(step)) {
    const bool own = destination.place != Endpoint::Place::kPeer;
    action.destinations |= Only(own ? self : destination.peer);
    if (own && step.count != 0) action.output = call.output + destination.offset * output_size;
  }
  // As many blocks as there is work for. Both ends of a message come to the same size.
  const uint64_t share = (step.count * output_size + layout.task_blocks - 1) / layout.task_blocks;
  const uint64_t chunk_bytes =
      std::clamp<uint64_t>(std::bit_ceil(share), layout.packet_bytes, layout.slot_bytes);
  action.chunk_shift = static_cast<uint8_t>(std::countr_zero(chunk_bytes / output_size));
  return action;
}

Ranks Launcher::Borrowers(const Work& work) const {
  const bool wanted = protocol_ == ProtocolChoice::kSingleCopy ||
                      (protocol_ == ProtocolChoice::kAuto && work.registered &&
                       work.input.size() >= kLeastLentBytes);
  if (!wanted || work.input.empty() ||
      (work.schedule->overwrites_what_it_sends() && Overlap(work.input, work.output))) {
    return 0;
  }
  Ranks borrowers = 0;
  for (int rank = 0; rank < std::ssize(devices_); ++rank) {
    const int device = devices_[rank];
    if (device == own_.device ||
        (device >= 0 && own_.runtime->Inspect(device, work.input.data()).accessible)) {
      borrowers |= Only(rank);
    }
  }
  return borrowers;
}

Task& Launcher::AddTask(const Work& work) {
  const Call& call = *work.call;
  const TypeInfo& from = InfoOf(call.signature.type);
  const TypeInfo& to = InfoOf(call.signature.output_type);
  Task& task = program_.tasks[program_.task_count++] = {};
  const CallRecord record = CallRecord::Of(call);
  std::memcpy(static_cast<void*>(&task), &record, sizeof(record));
  task.chunks = 1;
  task.factor = call.factor;
  task.factor_address = call.factor_address;
  task.arrivals = work.arrivals.counter;
  task.arrivals_needed = work.arrivals.needed;
  task.formula = {from.type, to.type, call.signature.op, from.size, to.size, from.kind, to.kind};
  task.first_action = static_cast<uint8_t>(program_.action_count);
  task.action_count = static_cast<uint8_t>(work.schedule->steps().size());
  task.uneven = call.info().uneven;
  task.starts_call = task.ends_call = true;

  const Ranks borrowers = Borrowers(work);
  for (const Step& step : work.schedule->steps()) {
    Action& action = program_.actions[program_.action_count++] = Bind(work, step);
    action.lends = step.round == 0 && step.count != 0 && (action.destinations & ~borrowers) == 0;
    const uint64_t chunk = uint64_t{1} << action.chunk_shift;
    task.chunks = std::max(task.chunks, (action.count + chunk - 1) / chunk);
  }
  return task;
}

absl::Status Launcher::Launch(std::span<const Work> works, device::Stream stream) {
  std::array<const Work*, Program::kMaxTasks> batch{};
  for (const Work& work : works) {
    if (work.schedule == nullptr) continue;
    if (!batches_ || program_.task_count == Program::kMaxTasks ||
        program_.action_count + work.schedule->steps().size() > Program::kMaxActions) {
      SCCL_RETURN_IF_ERROR(Flush(stream));
    }
    const auto earlier = std::span(batch).first(program_.task_count);
    batch[earlier.size()] = &work;
    AddTask(work).depends =
        std::ranges::any_of(earlier, [&](const Work* other) { return Conflict(*other, work); });
  }
  SCCL_RETURN_IF_ERROR(AddTransfers(works, stream));
  return Flush(stream);
}

// A turn has at most one transfer for each peer and direction. Launches hold whole turns, so ranks
// that need several still serve the two ends of each message together.
absl::Status Launcher::AddTransfers(std::span<const Work> works, device::Stream stream) {
  int turns[kMaxRanks][2] = {};
  std::vector<std::pair<int, Transfer>> ordered;
  for (const Work& work : works) {
    if (work.schedule != nullptr) continue;
    const Signature& signature = work.call->signature;
    const bool sends = signature.operation == Operation::kSend;
    ordered.emplace_back(
        turns[signature.root][sends ? 1 : 0]++,
        Transfer{signature.count,
                 sends ? const_cast<std::byte*>(work.call->input) : work.call->output,
                 signature.tag, signature.type, InfoOf(signature.type).size,
                 static_cast<uint8_t>(signature.root), sends});
  }
  std::ranges::sort(ordered, {}, &std::pair<int, Transfer>::first);
  for (auto turn = ordered.begin(); turn != ordered.end();) {
    const auto end = std::find_if(turn, ordered.end(),
                                  [&](const auto& other) { return other.first != turn->first; });
    if (program_.transfer_count + (end - turn) > Program::kMaxTransfers) {
      SCCL_RETURN_IF_ERROR(Flush(stream));
    }
    for (; turn != end; ++turn) program_.transfers[program_.transfer_count++] = turn->second;
  }
  return absl::OkStatus();
}

absl::Status Launcher::Flush(device::Stream stream) {
  const Layout& layout = program_.layout;
  uint64_t task_blocks = 0;
  uint64_t transfer_blocks = 0;
  for (const Task& task : std::span(program_.tasks, program_.task_count)) {
    task_blocks = std::max(task_blocks, task.chunks);
  }
  for (const Transfer& transfer : std::span(program_.transfers, program_.transfer_count)) {
    transfer_blocks =
        std::max(transfer_blocks, transfer.count * transfer.size / layout.slot_bytes + 1);
  }
  program_.task_blocks = static_cast<int>(std::min<uint64_t>(task_blocks, layout.task_blocks));
  const int blocks = program_.task_blocks +
                     static_cast<int>(std::min<uint64_t>(transfer_blocks, layout.transfer_blocks));
  if (blocks == 0) return absl::OkStatus();
  absl::Status status = own_.runtime->Start(
      own_.device, stream,
      {installed_kernels.program, blocks, kThreadsPerBlock, &program_, sizeof(program_)});
  program_.task_count = program_.action_count = program_.transfer_count = 0;
  return status;
}

absl::Status Launcher::QueueAudit(bool closes, device::Stream stream) const {
  const Audit audit{program_.layout, program_.home, program_.window, own_.inbox.get(), closes};
  return own_.runtime->Start(own_.device, stream,
                             {installed_kernels.audit, 1, 1, &audit, sizeof(audit)});
}

void Launcher::KeepInboxes() const { std::ranges::for_each(inboxes_, KeepForGraphs); }

}  // namespace sccl::gpu
