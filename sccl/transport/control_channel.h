// Carries failures and states between ranks that share no board. A bulletin for all is passed on
// by each rank to those at distances of 1, 2, 4 and so on either way, so it gets round any few
// ranks that are dead or stopped, and no rank has more than 2 log n neighbours.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sccl/dfx/board.h"
#include "sccl/dfx/bulletin.h"
#include "sccl/dfx/outpost.h"
#include "sccl/transport/link.h"

namespace sccl {

// The outpost's calls are for any thread, and all others for the network thread.
class ControlChannel final : public Outpost {
 public:
  // `link_to` makes a link on first use. `wake` has Attend called soon.
  ControlChannel(Board board, std::function<RemoteLink&(int peer)> link_to,
                 std::function<void()> wake);

  void Alert() override { wake_(); }
  void Inquire(int rank) override;
  bool Survey() override;

  // The ranks that this one passes bulletins to.
  std::span<const int> neighbours() const { return neighbours_; }

  // Takes in what has come from `peer`.
  void Listen(int peer, RemoteLink& link);
  // Sends what is due. A failure also goes straight to `partners`, who would otherwise hear first
  // that this rank has left.
  void Attend(const std::set<int>& partners);

  // Records that `rank` is gone, unless that is known. `state` may be outdated.
  void NoteGone(int rank, const RankState& state);

  // Whether all that this rank has to say has arrived, or never can.
  bool Settled();

 private:
  void Handle(int from, const Bulletin& bulletin);
  Bulletin Report(Bulletin::Kind kind, int rank) const;
  void ReportToAll(Bulletin::Kind kind);
  void Spread(const Bulletin& bulletin, int except);
  void Post(int peer, std::string bytes);
  void AdvanceSurvey(absl::Duration now);
  bool IsPresent(int rank) const { return board_.entry(rank).presence() == Presence::kPresent; }

  const Board board_;
  const std::function<RemoteLink&(int)> link_to_;
  const std::function<void()> wake_;
  std::vector<int> neighbours_;

  std::mutex mutex_;  // Guards what the outpost's calls use: the next three.
  bool wants_survey_ = false;
  absl::Duration surveyed_at_ = -absl::InfiniteDuration();
  std::optional<int> wanted_rank_;

  struct News {
    uint64_t version = 0;
    uint64_t spread_version = 0;
    absl::Duration heard_at;
  };
  std::map<int, News> news_;  // By rank.
  std::map<int, std::deque<std::string>> outboxes_;
  std::optional<absl::Duration> survey_began_;
  bool owes_report_ = false;
  absl::Duration next_report_;
  absl::Duration next_inquiry_;
  bool has_spread_failure_ = false;
  std::set<int> know_failure_;
  std::set<int> mourned_;  // Sharers whose death has been reported.
};

}  // namespace sccl
