// How sends cross the pairwise lane. One send's chunks are never interleaved with another's.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/engine/host/messenger.h"
#include "sccl/engine/host/pacing.h"

namespace sccl::host {

using shm::Protocol;

bool Messenger::Push(int peer) {
  Channel& channel = *channels_[peer];
  bool moved = false;
  while (!channel.outgoing.empty() && PushFrame(peer, channel.outgoing.front())) moved = true;
  return moved;
}

// Sends one frame of the first outgoing item, and takes the item off the queue after its last.
bool Messenger::PushFrame(int peer, Outgoing& outgoing) {
  Channel& channel = *channels_[peer];
  shm::Link& link = mesh().link(shm::Lane::kPairwise, peer);
  const auto [frame, index] = outgoing;
  Transfer& transfer = transfers_[index];
  const bool has_data = frame == Frame::kEager || frame == Frame::kBody;
  const size_t bytes = has_data ? NextChunk(transfer.bytes, transfer.moved) : 0;
  const std::optional<shm::Loan> loan =
      frame == Frame::kOffer ? mesh().loans().Offer(peer, transfer.call->input, transfer.bytes,
                                                    /*for_reduction=*/false)
                             : std::nullopt;
  const Protocol protocol =
      loan ? Protocol::kLoan : (bytes <= shm::kInlineBytes ? Protocol::kInline : Protocol::kStaged);
  if (!link.CanSend(protocol)) return false;

  shm::Header& header = link.Prepare(protocol);
  if (loan) shm::PutLoan(*loan, header);
  if (has_data) Copy(link.Data(header), transfer.call->input + transfer.moved, bytes, false);
  Signature signature = transfer.call->signature;
  signature.root = static_cast<int32_t>(frame);
  signature.sequence = transfer.number;
  link.Send(signature);

  transfer.moved += bytes;
  if (has_data && transfer.moved < transfer.bytes) {
    outgoing.frame = Frame::kBody;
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
  shm::Link& link = mesh().link(shm::Lane::kPairwise, peer);
  bool moved = false;
  while ((channel.Expects() || !wildcards_.empty()) && !mesh().board().failed()) {
    shm::Header* const header = link.Peek();
    if (header == nullptr) break;
    const auto frame = static_cast<Frame>(header->signature.root);
    if (frame == Frame::kBody) {
      OnBody(peer, link.Data(*header));
    } else if (frame == Frame::kPull || frame == Frame::kDone) {
      OnAnswer(peer, frame, header->signature.sequence);
    } else if (!OnSend(peer, *header)) {
      break;
    }
    link.Consume(*header);
    moved = true;
  }
  return moved;
}

// False if the send stays in the link.
bool Messenger::OnSend(int peer, shm::Header& header) {
  Channel& channel = *channels_[peer];
  const Signature& send = header.signature;
  const bool eager = static_cast<Frame>(send.root) == Frame::kEager;
  const size_t bytes = send.count * SizeOf(send.type);
  const std::byte* const data = mesh().link(shm::Lane::kPairwise, peer).Data(header);
  std::optional<shm::Loan> loan;
  if (header.route.protocol == Protocol::kLoan) loan = shm::LoanIn(header);

  if (const std::optional<size_t> receive = TakeReceive(peer, send.tag)) {
    if (!Accept(peer, *receive, send)) return false;
    if (eager) {
      channel.eager_receive = receive;
      OnBody(peer, data);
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
    OnBody(peer, data);
  }
  return true;
}

void Messenger::OnBody(int peer, const std::byte* data) {
  Channel& channel = *channels_[peer];
  if (Early* const early = channel.eager_early) {
    const size_t total = early->signature.count * SizeOf(early->signature.type);
    early->data.insert(early->data.end(), data, data + NextChunk(total, early->data.size()));
    if (early->data.size() == total) channel.eager_early = nullptr;
    return;
  }
  const size_t receive = channel.eager_receive ? *channel.eager_receive : channel.filling.front();
  const Transfer& transfer = transfers_[receive];
  Fill(receive, data, NextChunk(transfer.bytes, transfer.moved));
  if (transfer.done && !std::exchange(channel.eager_receive, std::nullopt))
    channel.filling.pop_front();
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
          [&] { Copy(to, range->data + at, bytes, OutgrowsCache(transfer.bytes)); });
    }
  }
}

void Messenger::Fill(size_t receive, const std::byte* data, size_t bytes) {
  Transfer& transfer = transfers_[receive];
  Copy(transfer.call->output + transfer.moved, data, bytes, OutgrowsCache(transfer.bytes));
  transfer.moved += bytes;
  if (transfer.moved == transfer.bytes) Finish(receive);
}

void Messenger::Copy(std::byte* to, const std::byte* from, size_t bytes, bool bypass_cache) const {
  copy_({&from, &to, 1, 1, bytes, nullptr, bypass_cache});
}

size_t Messenger::NextChunk(size_t total, size_t moved) const {
  return std::min(ChunkBytes(mesh(), total), total - moved);
}

}  // namespace sccl::host
