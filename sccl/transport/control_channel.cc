#include "sccl/transport/control_channel.h"

#include <algorithm>
#include <utility>

#include "sccl/os/clock.h"

namespace sccl {
namespace {

using Kind = Bulletin::Kind;

constexpr absl::Duration kSurveyLimit = absl::Milliseconds(750);
constexpr absl::Duration kSurveyStaysFresh = absl::Milliseconds(100);
constexpr absl::Duration kBetweenReports = absl::Milliseconds(20);
constexpr absl::Duration kBetweenInquiries = absl::Milliseconds(250);

}  // namespace

ControlChannel::ControlChannel(Board board, std::function<RemoteLink&(int)> link_to,
                               std::function<void()> wake)
    : board_(std::move(board)), link_to_(std::move(link_to)), wake_(std::move(wake)) {
  const auto [self, ranks] = board_.position();
  std::set<int> distinct;
  for (int distance = 1; distance < ranks; distance *= 2) {
    distinct.insert({(self + distance) % ranks, (self + ranks - distance) % ranks});
  }
  neighbours_.assign(distinct.begin(), distinct.end());
}

void ControlChannel::Inquire(int rank) {
  const std::lock_guard lock(mutex_);
  wanted_rank_ = rank;
}

bool ControlChannel::Survey() {
  const std::lock_guard lock(mutex_);
  if (Uptime() - surveyed_at_ < kSurveyStaysFresh) return true;
  if (!std::exchange(wants_survey_, true)) wake_();
  return false;
}

void ControlChannel::Listen(int peer, RemoteLink& link) {
  outboxes_.try_emplace(peer);
  while (const Message* const message = link.Peek({})) {
    const std::optional<Bulletin> bulletin = Bulletin::Decode(
        {reinterpret_cast<const char*>(message->data.data()), message->data.size()},
        board_.position().size);
    link.Consume();
    if (bulletin) Handle(peer, *bulletin);
  }
}

void ControlChannel::Handle(int from, const Bulletin& bulletin) {
  if (bulletin.kind == Kind::kFailure) {
    know_failure_.insert(from);
    return board_.Fail(bulletin.failure).IgnoreError();
  }
  if (bulletin.kind == Kind::kInquiry)
    Post(from, Report(Kind::kReply, board_.position().rank).Encode());
  if (bulletin.rank == board_.position().rank) return;
  News& news = news_[bulletin.rank];
  const bool for_all = bulletin.kind == Kind::kState || bulletin.kind == Kind::kSurvey;
  if (bulletin.state.presence != Presence::kPresent) {
    if (for_all && !board_.IsSharer(bulletin.rank)) NoteGone(bulletin.rank, bulletin.state);
    return;
  }
  if (for_all && bulletin.version > news.spread_version) {
    news.spread_version = bulletin.version;
    owes_report_ |= bulletin.kind == Kind::kSurvey;
    Spread(bulletin, from);
  }
  if (bulletin.version > news.version) {
    news.version = bulletin.version;
    news.heard_at = Uptime();
    if (!board_.IsSharer(bulletin.rank) && IsPresent(bulletin.rank)) {
      board_.entry(bulletin.rank).Mirror(bulletin.state);
    }
  }
}

void ControlChannel::NoteGone(int rank, const RankState& state) {
  RankEntry& entry = board_.entry(rank);
  // A sharer's word on how far a rank came is better than a guess from a refused connection.
  if (board_.IsSharer(rank) || (!IsPresent(rank) && (state.outdated || !entry.outdated()))) return;
  entry.Mirror(state);
  board_.MarkGone(rank, state.presence);
  if (state.presence == Presence::kDied) Spread({Kind::kState, rank, 0, state}, rank);
}

// For this rank, or one that shares its board and so its clock.
Bulletin ControlChannel::Report(Kind kind, int rank) const {
  const absl::Duration now = Uptime();
  return {kind, rank, static_cast<uint64_t>(absl::ToInt64Nanoseconds(now)),
          board_.entry(rank).Read(now)};
}

void ControlChannel::ReportToAll(Kind kind) {
  const int self = board_.position().rank;
  Spread(Report(kind, self), self);
  for (const int rank : board_.sharers()) {  // Those that cannot speak for themselves.
    if (const Bulletin report = Report(Kind::kState, rank); report.state.stopped)
      Spread(report, rank);
  }
  owes_report_ = false;
  next_report_ = Uptime() + kBetweenReports;
}

void ControlChannel::Spread(const Bulletin& bulletin, int except) {
  const std::string bytes = bulletin.Encode();
  for (const int peer : neighbours_) {
    if (peer != except) Post(peer, bytes);
  }
}

void ControlChannel::Post(int peer, std::string bytes) {
  // A neighbour that is stopped takes nothing in. It can ask again when it runs.
  const size_t most_waiting = 4 * static_cast<size_t>(board_.position().size);
  std::deque<std::string>& outbox = outboxes_[peer];
  if (outbox.size() > most_waiting) outbox.pop_front();
  outbox.push_back(std::move(bytes));
}

void ControlChannel::AdvanceSurvey(absl::Duration now) {
  if (!survey_began_) {
    survey_began_ = now;
    ReportToAll(Kind::kSurvey);
  }
  for (int rank = 0; rank < board_.position().size; ++rank) {
    if (board_.IsSharer(rank) || !IsPresent(rank) || news_[rank].heard_at >= *survey_began_)
      continue;
    if (now - *survey_began_ < kSurveyLimit) return;
    board_.entry(rank).MarkOutdated(/*host_answers=*/false);
  }
  survey_began_.reset();
  const std::lock_guard lock(mutex_);
  wants_survey_ = false;
  surveyed_at_ = now;
}

void ControlChannel::Attend(const std::set<int>& partners) {
  const absl::Duration now = Uptime();
  std::unique_lock lock(mutex_);
  const bool wants_survey = wants_survey_;
  const std::optional<int> wanted_rank = std::exchange(wanted_rank_, std::nullopt);
  lock.unlock();

  if (board_.failed() && !std::exchange(has_spread_failure_, true)) {
    const std::string bytes =
        Bulletin{.kind = Kind::kFailure, .failure = board_.failure()}.Encode();
    std::set<int> audience = partners;
    audience.insert(neighbours_.begin(), neighbours_.end());
    for (const int peer : audience) {
      if (!board_.IsSharer(peer) && !know_failure_.contains(peer)) Post(peer, bytes);
    }
  }
  for (size_t i = 0; board_.anyone_gone() && i < board_.sharers().size(); ++i) {
    const int rank = board_.sharers()[i];
    if (board_.entry(rank).presence() == Presence::kDied && mourned_.insert(rank).second) {
      Spread(Report(Kind::kState, rank), rank);
    }
  }
  if (wants_survey) AdvanceSurvey(now);
  if (owes_report_ && now >= next_report_) ReportToAll(Kind::kState);
  if (wanted_rank && now >= next_inquiry_) {
    Post(*wanted_rank, Report(Kind::kInquiry, board_.position().rank).Encode());
    next_inquiry_ = now + kBetweenInquiries;
  }
  for (auto& [peer, outbox] : outboxes_) {
    if (!IsPresent(peer)) outbox.clear();
    for (; !outbox.empty() && link_to_(peer).CanSend(); outbox.pop_front()) {
      link_to_(peer).Send({}, std::as_bytes(std::span(outbox.front())), Link::Hold::kCopy);
    }
  }
}

bool ControlChannel::Settled() {
  return board_.failed() == has_spread_failure_ &&
         std::ranges::all_of(outboxes_, [this](const auto& entry) {
           const auto& [peer, outbox] = entry;
           return !IsPresent(peer) || know_failure_.contains(peer) ||
                  (outbox.empty() && link_to_(peer).Delivered());
         });
}

}  // namespace sccl
