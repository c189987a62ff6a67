// Sends and receives: matching first, then transfer.
//
// A short message goes at once, and waits in the link or in a bounded queue until its receive is
// posted. A long one is offered, and moves when it has been matched: the receiver reads it on loan,
// or asks for it to be staged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "sccl/core/call.h"
#include "sccl/engine/host/activity.h"
#include "sccl/kernels/kernel.h"

namespace sccl::host {

// For one thread at a time.
class Messenger final : public Activity {
 public:
  // Limits on one peer's messages that have been passed over in search of another tag.
  static constexpr size_t kMostEarlyMessages = 65536;
  static constexpr size_t kMostEarlyBytes = size_t{16} << 20;

  explicit Messenger(shm::Mesh& mesh);

  // Queues a send or receive for Drive. `call` must last until that has returned.
  void Queue(const Call& call);
  bool idle() const { return transfers_.empty(); }

  Progress Advance() override;
  Blocker blocker() const override;
  void Abandon() override;

 private:
  // What a message on the pairwise lane is. It takes the place of the root in the signature, whose
  // sequence is the number of the send.
  enum class Frame : int32_t {
    kEager,  // A send's signature and its first chunk. The rest follows at once.
    kOffer,  // A send's signature, and perhaps a loan of its data.
    kPull,   // Asks for an offered send's data.
    kBody,   // A chunk.
    kDone,   // Returns an offer's loan.
  };

  struct Transfer {
    const Call* call;
    size_t bytes;
    size_t moved = 0;
    uint32_t number = 0;
    bool done = false;
  };

  // A send that arrived before its receive.
  struct Early {
    Signature signature;
    std::optional<shm::Loan> loan;
    std::vector<std::byte> data;     // What has arrived of an eager send.
    std::optional<size_t> own_send;  // A send from this rank to itself.
  };

  struct Outgoing {
    Frame frame;
    size_t transfer;
  };

  // Transfers are named by their index in transfers_.
  struct Channel {
    // Whether an open transfer needs a message from this peer in particular.
    bool Expects() const {
      return !receives.empty() || !offered.empty() || !filling.empty() || eager_receive;
    }
    bool HasRoomFor(size_t bytes) const {
      return early.size() < kMostEarlyMessages && early_bytes + bytes <= kMostEarlyBytes;
    }

    uint32_t sends = 0;
    std::deque<Outgoing> outgoing;
    std::deque<size_t> offered;           // Sends that await an answer.
    std::deque<size_t> receives;          // Unmatched ones that name this peer.
    std::deque<size_t> filling;           // Receives that have asked for their data, in that order.
    std::optional<size_t> eager_receive;  // Where the rest of an eager send goes,
    Early* eager_early = nullptr;         // if not here.
    std::list<Early> early;
    size_t early_bytes = 0;
    bool active = false;
  };

  Channel& ChannelTo(int peer);
  void Activate(int peer);
  void Finish(size_t transfer);
  void Fail(const std::string& misuse);

  // Matching.
  void Post(size_t transfer);
  void SendToSelf(size_t transfer);
  bool MatchEarly(int peer, size_t receive);
  std::optional<size_t> TakeReceive(int peer, uint32_t tag);
  bool Accept(int peer, size_t receive, const Signature& send);
  void Answer(int peer, size_t receive, const std::optional<shm::Loan>& loan);

  // Transfer. Each returns whether it did anything.
  bool Push(int peer);
  bool PushFrame(int peer, Outgoing& outgoing);
  bool Listen(int peer);
  bool OnSend(int peer, shm::Header& header);
  void OnBody(int peer, const std::byte* data);
  void OnAnswer(int peer, Frame frame, uint32_t number);
  void Fill(size_t receive, const std::byte* data, size_t bytes);
  void Copy(std::byte* to, const std::byte* from, size_t bytes, bool bypass_cache) const;
  size_t NextChunk(size_t total, size_t moved) const;

  Kernel copy_;
  std::vector<std::unique_ptr<Channel>> channels_;  // Made on first use.
  std::vector<int> active_;                         // Peers that the open transfers involve.
  std::vector<Transfer> transfers_;
  size_t posted_ = 0;
  size_t open_ = 0;
  std::deque<size_t> wildcards_;  // Unmatched receives from any source.
  int next_source_ = 0;           // Rotates, so that no sender starves.
};

}  // namespace sccl::host
