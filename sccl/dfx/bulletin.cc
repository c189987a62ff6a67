#include "sccl/dfx/bulletin.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <type_traits>

namespace sccl {
namespace {

constexpr size_t kMostCalls = 32;
constexpr size_t kMostTextBytes = 1980;
constexpr size_t kMostNoteBytes = 255;

// Followed by the calls, their times, any finding, any detour, and the texts.
struct Head {
  Bulletin::Kind kind;
  int32_t rank;
  uint64_t version;
  uint64_t submitted;
  uint64_t head;
  uint64_t tail;
  int64_t waited_ns;
  int32_t end;  // 1 + the wait status.
  uint32_t has_detour;
  CallRecord transfer;
  int32_t pid;
  int32_t waiting_for;
  Presence presence;
  uint8_t stopped;
  uint8_t outdated;
  uint8_t waiting;
  uint8_t failure_code;
  int32_t troubled_peer;
  uint32_t calls;
  std::array<uint16_t, 4> text_bytes;
};
static_assert(std::has_unique_object_representations_v<Head>);
static_assert(sizeof(Head) + kMostCalls * (sizeof(CallRecord) + sizeof(CallTimes)) +
                  sizeof(Finding) + sizeof(Detour) + kMostTextBytes + 3 * kMostNoteBytes <=
              Bulletin::kMostBytes);

bool IsOperation(const CallRecord& record) {
  return static_cast<size_t>(record.signature.operation) < kOperations.size();
}

// Keeps sums and differences of times from overflowing.
bool IsTime(int64_t nanoseconds) { return nanoseconds >= 0 && nanoseconds <= INT64_MAX / 2; }

template <class T>
void Put(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

template <class T>
void Take(std::string_view& bytes, T& value) {
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof(value)));
}

}  // namespace

std::string Bulletin::Encode() const {
  const auto calls = std::span(state.recent).last(std::min(state.recent.size(), kMostCalls));
  Head head{kind,
            rank,
            version,
            state.submitted,
            state.head,
            state.tail,
            state.waited_ns,
            state.wait_status ? 1 + *state.wait_status : 0,
            state.detour ? 1U : 0U,
            state.transfer.value_or(CallRecord()),
            state.pid,
            state.waiting_for,
            state.presence,
            static_cast<uint8_t>(state.stopped),
            static_cast<uint8_t>(state.outdated),
            static_cast<uint8_t>(state.waiting),
            static_cast<uint8_t>(failure.code()),
            state.troubled_peer,
            static_cast<uint32_t>(calls.size()),
            {}};
  std::string bytes(sizeof(head), 0);
  bytes.append(reinterpret_cast<const char*>(calls.data()), calls.size_bytes());
  for (size_t age = calls.size(); age-- > 0;) Put(bytes, state.TimesOf(state.head - age));
  if (!failure.ok()) Put(bytes, Finding::In(failure));
  if (state.detour) Put(bytes, *state.detour);
  const std::array<std::string_view, 4> texts = {failure.message(), state.refusal, state.fate,
                                                 state.link_trouble};
  for (size_t i = 0; i < texts.size(); ++i) {
    head.text_bytes[i] =
        static_cast<uint16_t>(std::min(texts[i].size(), i == 0 ? kMostTextBytes : kMostNoteBytes));
    bytes.append(texts[i].substr(0, head.text_bytes[i]));
  }
  std::memcpy(bytes.data(), &head, sizeof(head));
  return bytes;
}

std::optional<Bulletin> Bulletin::Decode(std::string_view bytes, int ranks) {
  Head head{};
  if (bytes.size() < sizeof(head)) return std::nullopt;
  Take(bytes, head);
  const auto [failure_bytes, refusal_bytes, fate_bytes, trouble_bytes] = head.text_bytes;
  const size_t call_bytes = head.calls * sizeof(CallRecord);
  const size_t extra_bytes = head.calls * sizeof(CallTimes) +
                             (head.failure_code != 0 ? sizeof(Finding) : 0) +
                             (head.has_detour != 0 ? sizeof(Detour) : 0);
  if (!IsTime(head.waited_ns) || head.end < 0 ||
      bytes.size() !=
          call_bytes + extra_bytes + failure_bytes + refusal_bytes + fate_bytes + trouble_bytes ||
      head.troubled_peer < 0 || head.troubled_peer >= ranks || head.kind > Kind::kHearsay ||
      head.rank < 0 || head.rank >= ranks || head.waiting_for < kAnySource ||
      head.waiting_for >= ranks || head.presence > Presence::kDied ||
      head.calls > std::min<uint64_t>(head.head, kMostCalls) || head.head == UINT64_MAX ||
      !IsOperation(head.transfer) ||
      head.failure_code > static_cast<uint8_t>(absl::StatusCode::kUnauthenticated) ||
      (head.kind == Kind::kFailure) != (head.failure_code != 0)) {
    return std::nullopt;
  }
  Bulletin bulletin{head.kind, head.rank, head.version};
  RankState& state = bulletin.state;
  state.presence = head.presence;
  state.pid = head.pid;
  state.stopped = head.stopped != 0;
  state.outdated = head.outdated != 0;
  state.submitted = head.submitted;
  state.head = head.head;
  state.tail = head.tail;
  state.waiting = head.waiting != 0;
  state.waiting_for = head.waiting_for;
  if (InfoOf(head.transfer.signature.operation).pairwise) state.transfer = head.transfer;
  state.recent.resize(head.calls);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(state.recent.data()), call_bytes));
  if (!std::ranges::all_of(state.recent, IsOperation)) return std::nullopt;
  state.waited_ns = head.waited_ns;
  if (head.end != 0) state.wait_status = head.end - 1;
  state.times.resize(head.calls);
  for (CallTimes& times : state.times) {
    Take(bytes, times);
    if (!IsTime(times.began) || !IsTime(times.ended)) times = {};
  }
  Finding finding;
  if (head.failure_code != 0) Take(bytes, finding);
  if (head.has_detour != 0) Take(bytes, *(state.detour = Detour()));
  if (!finding.valid() || (state.detour && !state.detour->valid())) return std::nullopt;
  bulletin.failure = finding.AttachTo(
      {static_cast<absl::StatusCode>(head.failure_code), bytes.substr(0, failure_bytes)});
  state.refusal = bytes.substr(failure_bytes, refusal_bytes);
  state.fate = bytes.substr(failure_bytes + refusal_bytes, fate_bytes);
  state.link_trouble = bytes.substr(bytes.size() - trouble_bytes);
  state.troubled_peer = head.troubled_peer;
  return bulletin;
}

}  // namespace sccl
