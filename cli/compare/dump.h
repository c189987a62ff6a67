// Finds the files of a dump.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace sccl::compare {

struct DumpFile {
  std::filesystem::path path;
  uint64_t bytes = 0;
};

struct StepRange {
  int64_t first = 0;
  int64_t last = std::numeric_limits<int64_t>::max();
};

struct Dump {
  using Step = std::map<int, DumpFile>;  // By world rank.

  // `path` is a dump's folder, one of its step or rank folders, or a dump.json. Fails if it holds
  // no dump.json in `range`.
  static absl::StatusOr<Dump> Find(const std::string& path, StepRange range);

  std::set<int> Ranks() const;
  // Null if there is none.
  const DumpFile* FileOf(int64_t step, int rank) const;

  // Where both were named by one step, or by one rank, gives this dump the numbers of `other`, so
  // that one step or rank can be compared with another.
  void RenumberLike(const Dump& other);

  std::map<int64_t, Step> steps;
  bool names_a_step = false;
  bool names_a_rank = false;
};

}  // namespace sccl::compare
