// The COPY engine.

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "sccl/core/status.h"
#include "sccl/engine/gpu/launcher.h"

namespace sccl::gpu {

// A task in which this rank and each of its partners wait for each other.
void Launcher::AddSignals(const Work& work, Ranks partners, bool first, bool last) {
  Task& task = AddTask(work);
  task.chunks = 1;
  task.only_signals = true;
  task.starts_call = first;
  task.ends_call = last;
  // In an uneven operation all pairs exchange messages anyway, and these bear their counts.
  const Ranks self = Only(program_.rank);
  const Ranks kept = task.uneven ? partners | self : self;
  for (Action& action : std::span(program_.actions, program_.action_count)) {
    action.sources &= kept;
    action.destinations &= kept;
    action.lends = false;
    if (!last) action.output = nullptr;  // A failure spoils it once, after all copies.
  }
  if (task.uneven) return;
  constexpr uint8_t kLateRound = 3;
  program_.actions[program_.action_count++] = {0, nullptr,    nullptr, self, partners,
                                               0, kLateRound, false,   false};
  program_.actions[program_.action_count++] = {0, nullptr,        nullptr, partners, self,
                                               0, kLateRound + 1, false,   false};
  task.action_count += 2;
}

absl::Status Launcher::CopyPiece(const Action& action, uint64_t offset, uint64_t bytes,
                                 device::Stream stream) const {
  const int self = program_.rank;
  const auto landing = [&](int owner, int writer) {
    return program_.inboxes[owner] + program_.layout.LandingAt(writer);
  };
  const int source = std::countr_zero(action.sources);
  const std::byte* const from = source == self ? action.input + offset : landing(self, source);
  for (Ranks rest = action.destinations; rest != 0; rest &= rest - 1) {
    const int rank = std::countr_zero(rest);
    std::byte* const to = rank == self ? action.output + offset : landing(rank, self);
    if (to != from)
      SCCL_RETURN_IF_ERROR(own_.runtime->QueueCopy(own_.device, stream, to, from, bytes));
  }
  return absl::OkStatus();
}

// A pair's first signals compare their calls, and theirs after each round say that the landings
// have been filled or emptied.
absl::Status Launcher::Copy(const Work& work, device::Stream stream) {
  const Layout& layout = program_.layout;
  const uint64_t piece = layout.landing_bytes();
  const size_t size = SizeOf(work.call->signature.type);
  std::vector<Action> actions;
  uint64_t longest = 0;
  for (const Step& step : work.schedule->steps()) {
    actions.push_back(Bind(work, step));
    longest = std::max(longest, step.count * size);
  }
  // The peers that this rank has data to exchange with from `offset` on, or without one, any.
  const auto partners_from = [&](std::optional<uint64_t> offset) {
    Ranks partners = 0;
    for (const Action& action : actions) {
      if (!offset || *offset < action.count * size)
        partners |= action.sources | action.destinations;
    }
    return static_cast<Ranks>(partners & ~Only(program_.rank));
  };
  AddSignals(work, partners_from(std::nullopt), /*first=*/true, /*last=*/longest == 0);
  SCCL_RETURN_IF_ERROR(Flush(stream));
  // Only a broadcast may take two shots.
  const int rounds = work.call->signature.operation == Operation::kBroadcast ? 3 : 2;
  for (uint64_t offset = 0; offset < longest; offset += piece) {
    for (int round = 0; round < rounds; ++round) {
      for (const Action& action : actions) {
        if (action.round != round || offset >= action.count * size) continue;
        SCCL_RETURN_IF_ERROR(
            CopyPiece(action, offset, std::min(piece, action.count * size - offset), stream));
      }
      AddSignals(work, partners_from(offset), /*first=*/false,
                 /*last=*/round + 1 == rounds && offset + piece >= longest);
      SCCL_RETURN_IF_ERROR(Flush(stream));
    }
  }
  return absl::OkStatus();
}

}  // namespace sccl::gpu
