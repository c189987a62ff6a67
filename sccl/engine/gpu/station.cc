#include "sccl/engine/gpu/station.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"
#include "sccl/os/shared_by_key.h"

namespace sccl::gpu {
namespace {

constexpr size_t kMaxSlotBytes = size_t{256} << 10;

absl::StatusOr<Station> MakeStation(int device, int ranks, size_t staging_bytes) {
  SCCL_ASSIGN_OR_RETURN(device::Runtime* const runtime, device::GetRuntime());
  SCCL_RETURN_IF_ERROR(device::CheckDevice(*runtime, device));
  if (ranks > kMaxRanks) {
    return absl::InvalidArgumentError(
        absl::StrCat("nranks is ", ranks, "; expected at most ", kMaxRanks, " on GPUs"));
  }
  SCCL_ASSIGN_OR_RETURN(const int resident,
                        runtime->Load(device, installed_kernel, kThreadsPerBlock));
  const size_t slots = size_t{kMaxBlocks} * ranks * kSlots;
  const size_t slot_bytes = std::min(std::bit_floor(staging_bytes / slots), kMaxSlotBytes);

  SCCL_ASSIGN_OR_RETURN(
      void* const on_device,
      runtime->Allocate(device, sizeof(Inbox) + slots * slot_bytes, /*shared=*/true));
  const std::shared_ptr<Inbox> inbox(static_cast<Inbox*>(on_device), [runtime](Inbox* memory) {
    runtime->Free(memory).IgnoreError();
  });
  SCCL_RETURN_IF_ERROR(runtime->Zero(device, on_device, sizeof(Inbox)));

  SCCL_ASSIGN_OR_RETURN(void* const pinned, runtime->AllocatePinned(device, sizeof(Window)));
  const std::shared_ptr<Window> window(new (pinned) Window{}, [runtime](Window* memory) {
    runtime->FreePinned(memory).IgnoreError();
  });
  return Station{runtime, device, resident, static_cast<uint32_t>(slot_bytes), inbox, window};
}

}  // namespace

absl::StatusOr<std::shared_ptr<Station>> Station::Create(uint64_t key, int device, int ranks,
                                                         size_t staging_bytes) {
  SCCL_ASSIGN_OR_RETURN(Station station, MakeStation(device, ranks, staging_bytes));
  return SharedByKey<Station>::Get(key, [&station] { return std::move(station); });
}

absl::StatusOr<std::shared_ptr<Station>> Station::Find(uint64_t key) {
  return SharedByKey<Station>::Get(key, [] {
    return absl::FailedPreconditionError(
        "all the ranks of a GPU communicator must be in one process");
  });
}

}  // namespace sccl::gpu
