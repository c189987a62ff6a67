#include "cli/compare/calls.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <thread>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "cli/compare/entry_reader.h"
#include "cli/printable.h"
#include "sccl/core/status.h"

namespace sccl::compare {
namespace {

using probe::Entry;

// Files are read in rounds of about this many bytes, and shared among threads that each get at
// least so many.
constexpr uint64_t kRoundBytes = uint64_t{4} << 20;
constexpr uint64_t kThreadBytes = uint64_t{64} << 10;

// One dump.json, and the entries that the latest round took from it.
struct Source {
  explicit Source(const DumpFile& from) : file(from) {}

  void ReadUpTo(uint64_t position) {
    entries.clear();
    if (reader == nullptr) {
      Fd opened(open(file.path.c_str(), O_RDONLY | O_CLOEXEC));
      if (!opened.valid()) status = SystemError("cannot be read");
      reader = std::make_unique<EntryReader>(std::move(opened));
    }
    while (status.ok() && reader->position() < position) {
      absl::StatusOr<std::optional<Entry>> next = reader->Next();
      status = next.status();
      if (!next.ok() || !*next) break;
      entries.push_back(**std::move(next));
    }
    if (position == UINT64_MAX) reader = nullptr;
  }

  const DumpFile& file;
  std::unique_ptr<EntryReader> reader;
  std::vector<Entry> entries;
  absl::Status status;
};

// Every file advances by the same share of its length, so that no rank runs far ahead.
absl::Status ReadRound(std::deque<Source>& sources, uint64_t round, uint64_t rounds,
                       uint64_t bytes) {
  static const uint64_t processors = std::thread::hardware_concurrency();
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      sources[i].ReadUpTo(round == rounds ? UINT64_MAX : sources[i].file.bytes / rounds * round);
    }
  };
  {
    const uint64_t threads = std::min({processors, uint64_t{sources.size()}, bytes / kThreadBytes});
    std::vector<std::jthread> helpers;
    for (uint64_t i = 1; i < threads; ++i) helpers.emplace_back(work);
    work();
  }
  for (const Source& source : sources) {
    if (source.status.ok()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(cli::Printable(source.file.path.native()), ": ", source.status.message()));
  }
  return absl::OkStatus();
}

// Gathers members until their call has all the ranks that it can have.
class Joiner {
 public:
  Joiner(int64_t step, size_t ranks, absl::FunctionRef<void(Call&)> visit)
      : step_(step), ranks_(ranks), visit_(visit) {}

  void Add(Member member) {
    const Entry& entry = member.entry;
    size_t expected = entry.kind == probe::EntryKind::kRegion ? ranks_ : 1;
    if (entry.kind == probe::EntryKind::kCall && !InfoOf(entry.operation).pairwise) {
      expected = std::min<size_t>(entry.ranks, ranks_);
    }
    if (expected <= 1) {
      Call call = {step_, {}};
      call.members.push_back(std::move(member));
      return visit_(call);
    }
    const auto place =
        open_.try_emplace({member.file == nullptr, entry.communicator_id, entry.name}).first;
    std::vector<Member>& members = place->second;
    members.reserve(expected);
    members.push_back(std::move(member));
    if (members.size() >= expected) Close(place);
  }

  void Finish() {
    while (!open_.empty()) Close(open_.begin());
  }

 private:
  // Entries that only the reference has are joined apart from the rest.
  using Open = std::map<std::tuple<bool, uint64_t, std::string>, std::vector<Member>>;

  void Close(Open::iterator place) {
    Call call = {step_, std::move(place->second)};
    open_.erase(place);
    const auto rank = [](const Member& member) { return member.entry.rank; };
    if (!std::ranges::is_sorted(call.members, {}, rank)) std::ranges::sort(call.members, {}, rank);
    visit_(call);
  }

  const int64_t step_;
  const size_t ranks_;
  const absl::FunctionRef<void(Call&)> visit_;
  Open open_;
};

// Pairs one rank's entries in the two dumps by name.
class Pairer {
 public:
  Pairer(int rank, Source& test, Source* reference)
      : rank_(rank), test_(test), reference_(reference) {}

  // Takes entry `i` of this round from each side. Returns false if neither has one.
  bool Take(size_t i, Joiner& to) {
    Entry* test = i < test_.entries.size() ? &test_.entries[i] : nullptr;
    Entry* reference =
        reference_ != nullptr && i < reference_->entries.size() ? &reference_->entries[i] : nullptr;
    if (test != nullptr) {
      auto waiting = references_.extract(test->name);
      if (waiting || reference_ == nullptr) {
        Give(*test, waiting ? &waiting.mapped() : nullptr, to);
      } else if (reference != nullptr && reference->name == test->name) {
        Give(*test, reference, to);
        return true;
      } else {
        Keep(*test, tests_);
      }
    }
    if (reference != nullptr) {
      if (auto waiting = tests_.extract(reference->name)) {
        Give(waiting.mapped(), reference, to);
      } else {
        Keep(*reference, references_);
      }
    }
    return test != nullptr || reference != nullptr;
  }

  void Finish(Joiner& to) {
    for (auto& [name, entry] : tests_) Give(entry, nullptr, to);
    for (auto& [name, entry] : references_) {
      entry.inputs.clear();
      entry.outputs.clear();
      to.Add({rank_, std::move(entry), nullptr, &reference_->file});
    }
  }

 private:
  using Waiting = std::multimap<std::string, Entry>;

  static void Keep(Entry& entry, Waiting& in) {
    std::string name = entry.name;
    in.emplace(std::move(name), std::move(entry));
  }

  void Give(Entry& test, Entry* reference, Joiner& to) const {
    to.Add({rank_, std::move(test), &test_.file,
            reference_ != nullptr ? &reference_->file : nullptr,
            reference != nullptr ? std::optional(std::move(*reference)) : std::nullopt});
  }

  const int rank_;
  Source& test_;
  Source* const reference_;
  Waiting tests_;
  Waiting references_;
};

uint64_t BytesOf(const Dump::Step& files) {
  uint64_t bytes = 0;
  for (const auto& [rank, file] : files) bytes += file.bytes;
  return bytes;
}

// The readers of one step.
struct Step {
  Step(int64_t number, const Dump::Step& files, const Dump* reference, std::deque<Source>& sources,
       absl::FunctionRef<void(Call&)> visit)
      : joiner(number, files.size(), visit) {
    for (const auto& [rank, file] : files) {
      Source& test = sources.emplace_back(file);
      const DumpFile* other = reference != nullptr ? reference->FileOf(number, rank) : nullptr;
      pairers.emplace_back(rank, test, other != nullptr ? &sources.emplace_back(*other) : nullptr);
    }
  }

  void TakeRound(bool is_last) {
    for (size_t i = 0, taken = 1; taken > 0; ++i) {
      taken = 0;
      for (Pairer& pairer : pairers) taken += pairer.Take(i, joiner);
    }
    if (!is_last) return;
    for (Pairer& pairer : pairers) pairer.Finish(joiner);
    joiner.Finish();
  }

  Joiner joiner;
  std::vector<Pairer> pairers;
};

}  // namespace

bool Call::is_whole() const {
  int rank = 0;
  return is_collective() && std::ssize(members) == first().ranks &&
         std::ranges::all_of(members, [&](const Member& m) { return m.entry.rank == rank++; });
}

absl::Status ReadCalls(const Dump& dump, const Dump* reference,
                       absl::FunctionRef<void(Call&)> visit,
                       absl::FunctionRef<void(double)> progress) {
  // Two dumps of 1,024 ranks have more files in a step than the usual limit allows.
  if (rlimit limit; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  double total = 1;
  double done = 0;
  for (const auto& [step, files] : dump.steps) total += BytesOf(files);

  for (auto next = dump.steps.begin(); next != dump.steps.end();) {
    // One step in several rounds, or as many steps as fit in one.
    std::deque<Source> sources;
    std::deque<Step> steps;
    uint64_t bytes = 0;
    do {
      steps.emplace_back(next->first, next->second, reference, sources, visit);
      bytes += BytesOf(next->second);
      ++next;
    } while (next != dump.steps.end() && bytes + BytesOf(next->second) < kRoundBytes);
    const uint64_t rounds = 1 + bytes / kRoundBytes;
    for (uint64_t round = 1; round <= rounds; ++round) {
      SCCL_RETURN_IF_ERROR(ReadRound(sources, round, rounds, bytes / rounds));
      for (Step& step : steps) step.TakeRound(round == rounds);
      done += static_cast<double>(bytes) / rounds;
      progress(done / total);
    }
  }
  return absl::OkStatus();
}

}  // namespace sccl::compare
