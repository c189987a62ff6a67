#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sccl/config/codecs.h"
#include "sccl/config/host_port.h"
#include "sccl/os/address.h"

namespace sccl::config_internal {
namespace {

// The trimmed parts between separators, empty ones included.
template <typename Separator>
std::vector<std::string_view> Split(std::string_view text, Separator separator) {
  std::vector<std::string_view> parts = absl::StrSplit(text, separator);
  for (std::string_view& part : parts) part = absl::StripAsciiWhitespace(part);
  return parts;
}

// Reads a comma list of "key:value", with each key at most once. `store` takes a key's position.
bool ParsePairs(std::string_view text, std::span<const std::string_view> keys,
                const std::function<bool(size_t, std::string_view)>& store) {
  std::vector<uint8_t> seen(keys.size());
  return std::ranges::all_of(Split(text, ','), [&](std::string_view item) {
    const std::vector<std::string_view> pair = Split(item, ':');
    const std::optional<size_t> key = ParseWord(pair[0], keys);
    return pair.size() == 2 && key && seen[*key]++ == 0 && store(*key, pair[1]);
  });
}

std::optional<std::vector<PortRange>> ParsePorts(std::string_view text) {
  std::vector<PortRange> ranges;
  for (const std::string_view item : Split(text, ',')) {
    const std::vector<std::string_view> ends = Split(item, absl::MaxSplits('-', 1));
    const std::optional<uint64_t> first = ParseWhole(ends.front(), 1, UINT16_MAX);
    const std::optional<uint64_t> last = ParseWhole(ends.back(), first.value_or(1), UINT16_MAX);
    if (!first || !last) return std::nullopt;
    ranges.push_back({static_cast<uint16_t>(*first), static_cast<uint16_t>(*last)});
  }
  std::ranges::sort(ranges, {}, &PortRange::first);
  const auto overlap = [](PortRange a, PortRange b) { return a.last >= b.first; };
  if (std::ranges::adjacent_find(ranges, overlap) != ranges.end()) return std::nullopt;
  return ranges;
}

}  // namespace

Codec TransportList() {
  static constexpr std::string_view kNames[] = {"shm", "tcp", "fabric"};
  static constexpr bool Transports::* kFields[] = {&Transports::shm, &Transports::tcp,
                                                   &Transports::fabric};
  return {"a comma list of shm, tcp and fabric",
          [](std::string_view text, Parsed& to) {
            Transports transports{false, false, false};
            for (const std::string_view item : Split(text, ',')) {
              const std::optional<size_t> index = ParseWord(item, kNames);
              if (!index) return false;
              transports.*kFields[*index] = true;
            }
            to.settings.transports = transports;
            return true;
          },
          [](const Parsed& from) {
            std::vector<std::string_view> names;
            for (size_t i = 0; i < std::size(kNames); ++i) {
              if (from.settings.transports.*kFields[i]) names.push_back(kNames[i]);
            }
            return absl::StrJoin(names, ",");
          }};
}

Codec LinkWithinHosts(std::optional<bool> Parsed::* field, bool network) {
  return {std::string(kSwitchWords),
          [=](std::string_view text, Parsed& to) { return Store(ParseSwitch(text), to.*field); },
          [=](const Parsed& from) {
            return SwitchText(from.settings.network_within_hosts == network);
          }};
}

Codec RetryLevels() {
  static constexpr std::string_view kKeys[kLevels] = {"L0", "L1", "L2"};
  return {"on, off, or a comma list of L0, L1 and L2, each at most once and with :0 or :1",
          [](std::string_view text, Parsed& to) {
            std::array enabled = to.settings.retry.enabled;
            if (const std::optional<bool> all = ParseSwitch(text)) {
              enabled.fill(*all);
            } else if (!ParsePairs(text, kKeys, [&](size_t level, std::string_view value) {
                         return Store(ParseSwitch(value), enabled[level]);
                       })) {
              return false;
            }
            to.settings.retry.enabled = enabled;
            return true;
          },
          [](const Parsed& from) {
            const auto [l0, l1, l2] = from.settings.retry.enabled;
            return l0 == l1 && l1 == l2 ? SwitchText(l0)
                                        : absl::StrFormat("L0:%d,L1:%d,L2:%d", l0, l1, l2);
          }};
}

Codec RetryParameters() {
  static constexpr std::string_view kKeys[] = {"MaxCnt", "HoldTime", "IntervalTime"};
  return {
      "a comma list of MaxCnt:1 to 10, HoldTime:0 to 60000 and IntervalTime:0 to 60000, each "
      "at most once",
      [](std::string_view text, Parsed& to) {
        Retry retry = to.settings.retry;
        const bool good = ParsePairs(text, kKeys, [&](size_t key, std::string_view value) {
          if (key == 0) return Store(ParseWhole(value, 1, 10), retry.attempts);
          const std::optional<uint64_t> time = ParseWhole(value, 0, 60000);
          if (time) (key == 1 ? retry.hold : retry.interval) = absl::Milliseconds(*time);
          return time.has_value();
        });
        if (good) to.settings.retry = retry;
        return good;
      },
      [](const Parsed& from) {
        const Retry& retry = from.settings.retry;
        return absl::StrFormat("MaxCnt:%d,HoldTime:%d,IntervalTime:%d", retry.attempts,
                               absl::ToInt64Milliseconds(retry.hold),
                               absl::ToInt64Milliseconds(retry.interval));
      }};
}

Codec DiagnosticSwitches() {
  static constexpr std::string_view kKeys[] = {"task_exception", "cluster_heartbeat",
                                               "stuck_detection", "inconsistent_check"};
  static constexpr std::array kSwitches = {&Settings::task_records, &Settings::cluster_heartbeat,
                                           &Settings::stuck_detection};
  const Codec comparison = CallComparisons();
  return {
      "a comma list of task_exception, cluster_heartbeat and stuck_detection, each with :on or "
      ":off, and "
      "inconsistent_check with :off, :first or :on",
      [=](std::string_view text, Parsed& to) {
        Parsed parsed = to;
        const bool good = ParsePairs(text, kKeys, [&](size_t key, std::string_view value) {
          return key < kSwitches.size() ? Store(ParseSwitch(value), parsed.settings.*kSwitches[key])
                                        : comparison.parse(value, parsed);
        });
        if (good) to = parsed;
        return good;
      },
      [=](const Parsed& from) {
        std::string text;
        for (size_t key = 0; key < kSwitches.size(); ++key)
          absl::StrAppend(&text, kKeys[key], ":", SwitchText(from.settings.*kSwitches[key]), ",");
        return absl::StrCat(text, kKeys[kSwitches.size()], ":", comparison.text(from));
      }};
}

Codec CallComparisons() {
  Codec codec = Choice(&Settings::call_comparison, {"off", "first", "on"});
  codec.parse = [word = std::move(codec.parse)](std::string_view text, Parsed& to) {
    const std::optional<bool> on = ParseSwitch(text);
    return word(on ? SwitchText(*on) : std::string(text), to);
  };
  return codec;
}

Codec RecordPlace() {
  Codec codec = Path(&Settings::record_directory);
  codec.expected = "off, or a directory";
  codec.parse = [path = std::move(codec.parse)](std::string_view text, Parsed& to) {
    const std::optional<bool> on = ParseSwitch(text);
    return path(!on ? text : (*on ? "" : "off"), to);
  };
  return OrAuto(std::move(codec));
}

Codec InterfaceNames(InterfaceFilter Settings::* field) {
  return {
      "a comma list of name prefixes; a leading = means exact names, ^ excludes and ^= does "
      "both",
      [=](std::string_view text, Parsed& to) {
        InterfaceFilter filter;
        filter.excludes = absl::ConsumePrefix(&text, "^");
        text = absl::StripLeadingAsciiWhitespace(text);
        filter.exact = absl::ConsumePrefix(&text, "=");
        for (const std::string_view name : Split(text, ',')) {
          if (name.empty() || name[0] == '^' || name[0] == '=' ||
              !std::ranges::all_of(name, absl::ascii_isgraph)) {
            return false;
          }
          filter.names.emplace_back(name);
        }
        to.settings.*field = std::move(filter);
        return true;
      },
      [=](const Parsed& from) { return (from.settings.*field).Text(); }};
}

Codec InterfaceAddress() {
  return {kReachableAddress,
          [](std::string_view text, Parsed& to) {
            return Store(ParseReachableAddress(text), to.settings.interface_address);
          },
          [](const Parsed& from) {
            const std::optional<Address>& address = from.settings.interface_address;
            return address ? address->Text() : "";
          }};
}

Codec SocketFamily() {
  static constexpr std::string_view kWords[] = {"AF_INET", "AF_INET6"};
  return OrAuto({OneOf(kWords),
                 [](std::string_view text, Parsed& to) {
                   const std::optional<size_t> index = ParseWord(text, kWords);
                   if (index) to.settings.socket_family = *index == 0 ? AF_INET : AF_INET6;
                   return index.has_value();
                 },
                 [](const Parsed& from) {
                   const int family = from.settings.socket_family;
                   return family == AF_UNSPEC ? "" : std::string(kWords[family == AF_INET ? 0 : 1]);
                 }});
}

Codec Ports() {
  return OrAuto(
      {"a comma list of ports and first-last ranges, from 1 to 65535, that do not overlap",
       [](std::string_view text, Parsed& to) { return Store(ParsePorts(text), to.settings.ports); },
       [](const Parsed& from) {
         return absl::StrJoin(from.settings.ports, ",", [](std::string* text, PortRange range) {
           absl::StrAppend(text, range.first);
           if (range.last != range.first) absl::StrAppend(text, "-", range.last);
         });
       }});
}

Codec LinkSpeed() {
  static constexpr double kGigabitBytes = 1e9 / 8;
  return OrAuto({"Gb/s from 0.001 to 100000",
                 [](std::string_view text, Parsed& to) {
                   const std::optional<double> gigabits = ParseDecimal(text, 0.001, 100000);
                   if (gigabits) to.settings.link_bytes_per_second = *gigabits * kGigabitBytes;
                   return gigabits.has_value();
                 },
                 [](const Parsed& from) {
                   const double speed = from.settings.link_bytes_per_second;
                   return speed == 0 ? "" : DecimalText(speed / kGigabitBytes);
                 }});
}

Codec MeetingPlace() {
  return {"host:port or [IPv6 address]:port, with a port from 1 to 65535",
          [](std::string_view text, Parsed& to) {
            const std::optional<HostPort> place = HostPort::Parse(text);
            if (place) to.settings.comm_id = place->Text();
            return place.has_value();
          },
          [](const Parsed& from) { return from.settings.comm_id; }};
}

}  // namespace sccl::config_internal
