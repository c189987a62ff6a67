// How sends cross the pairwise lane. One send's chunks are never interleaved with another's.

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/engine/host/messenger.h"
#include "sccl/engine/host/pacing.h"

namespace sccl::host {

using shm::Protocol;

size_t Messenger::ChunkIn(const shm::Header& header, size_t left) {
  if (header.protocol() == Protocol::kStaged) {
    std::memcpy(&left, header.payload.data(), sizeof(left));
  }
  return left;
}

// Sends what has been prepared on `link`.
void Messenger::SendFrame(shm::Link& link, Frame frame, const Call& call, uint32_t number,
                          size_t chunk_bytes) {
  if (chunk_bytes > shm::kInlineBytes) {
    std::memcpy(link.payload(), &chunk_bytes, sizeof(chunk_bytes));
  }
  Signature signature = call.signature;
  signature.root = static_cast<int32_t>(frame);
  link.Send(signature, number);
}

// Sends a frame of the first outgoing item, and takes the item off the queue after its last.
bool Messenger::Push(int peer) {
  Channel& channel = *channels_[peer];
  if (channel.outgoing.empty()) return false;
  shm::Link& link = mesh().link(Lane::kPairwise, peer);
  auto [frame, index] = channel.outgoing.front();
  Transfer& transfer = transfers_[index];
  std::optional<shm::Loan> loan;
  if (frame == Frame::kEager) {
    loan = mesh().loans().Offer(
        peer, {transfer.call->input, transfer.bytes},
        {.for_reduction = false, .one_way = !channel.Expects(), .far = link.far()});
    // A peer that waits for an answer behind this group's sends must have room to keep them.
    const bool within_budget = channel.eager_bytes + transfer.bytes <= kMostEarlyBytes / 2;
    if (loan || transfer.bytes > EagerBytes(mesh()) || !within_budget) frame = Frame::kOffer;
  }
  const bool has_data = frame == Frame::kEager || frame == Frame::kBody;
  const size_t chunk = ChunkBytes(mesh(), transfer.bytes, !channel.Expects());
  const size_t bytes = has_data ? std::min(chunk, transfer.bytes - transfer.moved) : 0;
  const Protocol protocol = loan ? Protocol::kLoan : shm::ProtocolFor(bytes);
  if (!link.CanSend(protocol)) return false;

  if (loan) {
    shm::PrepareLoan(*loan, link);
  } else {
    link.Fill(protocol, transfer.call->input + transfer.moved, bytes);
  }
  SendFrame(link, frame, *transfer.call, transfer.number, bytes);

  if (frame == Frame::kEager) channel.eager_bytes += transfer.bytes;
  transfer.moved += bytes;
  if (has_data && transfer.moved < transfer.bytes) {
    channel.outgoing.front().frame = Frame::kBody;
    return true;
  }
  channel.outgoing.pop_front();
  if (frame == Frame::kOffer) {
    channel.offered.push_back(index);
  } else if (frame == Frame::kPull) {
    channel.filling.push_back(index);
  } else {
    Finish(index);
  }
  return true;
}

// Reads the link only while something is expected from it, so that sends which can wait there do.
bool Messenger::Listen(int peer) {
  const Channel& channel = *channels_[peer];
  shm::Link& link = mesh().link(Lane::kPairwise, peer);
  const shm::Header* const header =
      channel.Expects() || !wildcards_.empty() ? link.Peek() : nullptr;
  if (header == nullptr) return false;
  const auto frame = static_cast<Frame>(header->signature.root);
  if (frame == Frame::kBody) {
    OnBody(peer, *header);
  } else if (frame == Frame::kPull || frame == Frame::kDone) {
    OnAnswer(peer, frame, header->signature.sequence);
  } else if (!OnSend(peer, *header)) {
    return false;
  }
  link.Consume(*header);
  return true;
}

// False if the send stays in the link.
bool Messenger::OnSend(int peer, const shm::Header& header) {
  Channel& channel = *channels_[peer];
  const Signature& send = header.signature;
  const bool eager = static_cast<Frame>(send.root) == Frame::kEager;
  const size_t bytes = send.bytes();
  std::optional<shm::Loan> loan;
  if (header.protocol() == Protocol::kLoan) loan = shm::LoanIn(header);

  if (const std::optional<size_t> receive = TakeReceive(peer, send.tag)) {
    if (!Accept(peer, *receive, send)) return false;
    if (eager) {
      channel.eager_receive = receive;
      OnBody(peer, header);
    } else {
      Answer(peer, *receive, loan);
    }
    return true;
  }
  if (!channel.HasRoomFor(eager ? bytes : 0)) {
    if (channel.Expects()) {
      Fail(absl::StrCat("rank ", peer, " has sent rank ", mesh().board().position().rank,
                        " more than ", kMostEarlyMessages, " messages or ", kMostEarlyBytes,
                        " bytes ahead of the tag that it is receiving"));
    }
    return false;
  }
  Early& early = channel.early.emplace_back(Early{send, loan, {}, {}});
  if (eager) {
    channel.early_bytes += bytes;
    early.data.reserve(bytes);
    channel.eager_early = &early;
    OnBody(peer, header);
  }
  return true;
}

void Messenger::OnBody(int peer, const shm::Header& header) {
  const shm::Link& link = mesh().link(Lane::kPairwise, peer);
  const std::byte* const data = link.Data(header);
  Channel& channel = *channels_[peer];
  if (Early* const early = channel.eager_early) {
    const size_t total = early->signature.bytes();
    early->data.insert(early->data.end(), data, data + ChunkIn(header, total - early->data.size()));
    if (early->data.size() == total) channel.eager_early = nullptr;
    return;
  }
  const size_t receive = channel.eager_receive ? *channel.eager_receive : channel.filling.front();
  const Transfer& transfer = transfers_[receive];
  Fill(receive, data, ChunkIn(header, transfer.bytes - transfer.moved), link.far());
  if (transfer.done && !std::exchange(channel.eager_receive, std::nullopt)) {
    channel.filling.pop_front();
  }
}

void Messenger::OnAnswer(int peer, Frame frame, uint32_t number) {
  Channel& channel = *channels_[peer];
  const auto offer =
      std::ranges::find(channel.offered, number, [this](size_t i) { return transfers_[i].number; });
  const size_t send = *offer;
  channel.offered.erase(offer);
  if (frame == Frame::kDone) return Finish(send);
  channel.outgoing.push_back({Frame::kBody, send});
}

void Messenger::Answer(int peer, size_t receive, const std::optional<shm::Loan>& loan) {
  channels_[peer]->outgoing.push_back({loan ? Frame::kDone : Frame::kPull, receive});
  if (!loan) return;
  shm::Loans& loans = mesh().loans();
  const absl::StatusOr<shm::Borrowed> range = loans.Borrow(peer, *loan);
  const Transfer& transfer = transfers_[receive];
  for (size_t at = 0; at < transfer.bytes && range.ok() && !mesh().board().failed();
       at += kFetchBytes) {
    const size_t bytes = std::min(kFetchBytes, transfer.bytes - at);
    std::byte* const to = transfer.call->output + at;
    if (range->data == nullptr) {
      loans.Fetch(*range, at, to, bytes).IgnoreError();
    } else {
      loans.WhileLoansStand(
          [&] { copy_(to, range->data + at, bytes, {OutgrowsCache(mesh(), 2 * transfer.bytes)}); });
    }
  }
}

void Messenger::Fill(size_t receive, const std::byte* data, size_t bytes, bool far) {
  Transfer& transfer = transfers_[receive];
  copy_(transfer.call->output + transfer.moved, data, bytes,
        {.bypass_cache = OutgrowsCache(mesh(), 2 * transfer.bytes),
         .take_over = far ? data : nullptr});
  transfer.moved += bytes;
  if (transfer.moved == transfer.bytes) Finish(receive);
}

}  // namespace sccl::host
