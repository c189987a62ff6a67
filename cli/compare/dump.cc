#include "cli/compare/dump.h"

#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "cli/printable.h"
#include "sccl/core/status.h"

namespace sccl::compare {
namespace {

namespace fs = std::filesystem;

// The number of a folder that is named `prefix` and a number.
template <class Number>
std::optional<Number> NumberOf(const fs::path& folder, std::string_view prefix) {
  const std::string name = folder.filename();
  Number number = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(name, prefix), &number) && number >= 0 &&
      name == absl::StrCat(prefix, number)) {
    return number;
  }
  return std::nullopt;
}

absl::Status CannotRead(const fs::path& path, std::error_code error) {
  return absl::InvalidArgumentError(
      absl::StrCat(cli::Printable(path.native()), ": cannot be read: ", error.message()));
}

// The subfolders of `folder` that are named `prefix` and a number.
template <class Number>
absl::StatusOr<std::map<Number, fs::path>> Numbered(const fs::path& folder,
                                                    std::string_view prefix) {
  std::map<Number, fs::path> found;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    if (const auto number = NumberOf<Number>(next->path(), prefix)) found[*number] = next->path();
  }
  if (error) return CannotRead(folder, error);
  return found;
}

// A rank that was killed in a step has a folder for it, but no dump.json.
absl::Status AddFile(Dump& dump, int64_t step, int rank, const fs::path& path) {
  std::error_code error;
  const uint64_t bytes = fs::file_size(path, error);
  if (!error) dump.steps[step][rank] = {path, bytes};
  return !error || error == std::errc::no_such_file_or_directory ? absl::OkStatus()
                                                                 : CannotRead(path, error);
}

absl::Status AddStep(Dump& dump, int64_t step, const fs::path& folder) {
  SCCL_ASSIGN_OR_RETURN(const auto ranks, Numbered<int>(folder, "rank"));
  for (const auto& [rank, path] : ranks) {
    SCCL_RETURN_IF_ERROR(AddFile(dump, step, rank, path / "dump.json"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Dump> Dump::Find(const std::string& path, StepRange range) {
  std::error_code error;
  const fs::path whole = fs::canonical(path, error);
  if (error) return CannotRead(path, error);
  const bool is_file = !fs::is_directory(whole, error);

  Dump dump;
  if (is_file || fs::exists(whole / "dump.json", error)) {
    const fs::path folder = is_file ? whole.parent_path() : whole;
    dump.names_a_step = dump.names_a_rank = true;
    SCCL_RETURN_IF_ERROR(AddFile(dump, NumberOf<int64_t>(folder.parent_path(), "step").value_or(0),
                                 NumberOf<int>(folder, "rank").value_or(0),
                                 is_file ? fs::path(path) : fs::path(path) / "dump.json"));
  } else {
    SCCL_ASSIGN_OR_RETURN(auto steps, Numbered<int64_t>(path, "step"));
    dump.names_a_step = steps.empty();
    if (steps.empty()) steps[NumberOf<int64_t>(whole, "step").value_or(0)] = path;
    for (const auto& [step, folder] : steps) SCCL_RETURN_IF_ERROR(AddStep(dump, step, folder));
  }
  if (dump.steps.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(cli::Printable(path),
                     " holds no step<S>/rank<R>/dump.json; expected the probe's dump_path"));
  }
  const int64_t first = dump.steps.begin()->first;
  const int64_t last = dump.steps.rbegin()->first;
  std::erase_if(dump.steps, [&](const auto& step) {
    return step.first < range.first || step.first > range.last;
  });
  if (dump.steps.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        cli::Printable(path), " has no such step; its first is ", first, " and its last ", last));
  }
  return dump;
}

std::set<int> Dump::Ranks() const {
  std::set<int> ranks;
  for (const auto& [step, files] : steps) {
    for (const auto& [rank, file] : files) ranks.insert(rank);
  }
  return ranks;
}

const DumpFile* Dump::FileOf(int64_t step, int rank) const {
  const auto ranks = steps.find(step);
  if (ranks == steps.end()) return nullptr;
  const auto file = ranks->second.find(rank);
  return file != ranks->second.end() ? &file->second : nullptr;
}

void Dump::RenumberLike(const Dump& other) {
  if (!names_a_step || !other.names_a_step) return;
  const auto& [step, ranks] = *other.steps.begin();
  Step own = std::move(steps.begin()->second);
  if (names_a_rank && other.names_a_rank) own = {{ranks.begin()->first, own.begin()->second}};
  steps = {{step, std::move(own)}};
}

}  // namespace sccl::compare
