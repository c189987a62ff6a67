#include "sccl/transport/fabric/hub.h"

#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "sccl/core/status.h"
#include "sccl/os/clock.h"

namespace sccl::fabric {

Hub::Hub(std::vector<std::unique_ptr<Rail>> rails, Channel::Retry retry)
    : rails_(std::move(rails)), retry_(retry) {}

Hub::~Hub() {
  bool closed = true;
  for (const std::unique_ptr<Rail>& rail : rails_) closed &= rail->Close();
  if (closed) return;
  // A leak is better than a NIC that writes to freed memory.
  for (std::unique_ptr<Rail>& rail : rails_) std::ignore = rail.release();
  for (std::unique_ptr<Channel>& channel : channels_) std::ignore = channel.release();
}

absl::Status Hub::TestRails() {
  constexpr absl::Duration kPatience = absl::Seconds(10);
  for (const std::unique_ptr<Rail>& rail : rails_) {
    Channel& loop = *channels_.emplace_back(std::make_unique<Channel>(
        std::span(&rail, 1), channels_.size(), 0, Channel::Retry{false, kPatience}));
    SCCL_RETURN_IF_ERROR(loop.status());
    loop.Connect(loop.card());
    loop.Send({}, 0);
    SuspensionDetector suspension;
    absl::Duration deadline = Uptime() + kPatience;
    while (loop.Peek() == nullptr || !loop.Delivered()) {
      SCCL_RETURN_IF_ERROR(loop.status());
      if (deadline += suspension.Check(); Uptime() > deadline) {
        return absl::UnavailableError(
            absl::StrCat("an RDMA write from ", rail->nic(), " to itself never arrived"));
      }
      absl::SleepFor(absl::Microseconds(50));
      Poll();
      loop.Advance(Channel::kWindow);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Channel*> Hub::AddChannel(size_t capacity) {
  if (channels_.size() == kMostLinks) {
    return absl::UnavailableError(
        absl::StrCat("a rank has at most ", kMostLinks, " RDMA links in one communicator"));
  }
  return channels_
      .emplace_back(std::make_unique<Channel>(rails_, channels_.size(), capacity, retry_))
      .get();
}

void Hub::Poll() {
  for (const std::unique_ptr<Rail>& rail : rails_) {
    const absl::Status status = rail->Poll([&](uint32_t notice) {
      const uint32_t link = Channel::LinkOf(notice);
      if (link < channels_.size()) channels_[link]->OnNotice(notice);
    });
    if (status.ok()) continue;
    for (const std::unique_ptr<Channel>& channel : channels_) channel->Fail(status);
  }
}

}  // namespace sccl::fabric
