// Whether two recorded buffers, or two recorded calls, are the same.
#pragma once

#include <optional>
#include <string_view>

#include "cli/compare/dump.h"
#include "sccl/probe/metrics.h"

namespace sccl::compare {

struct Likeness {
  bool same = false;
  std::optional<probe::Difference> difference = {};
};

// By the best evidence that both have: elements, checksums or statistics. Elements are measured
// only if they differ, or if `always_measure`. Trouble with a file goes to `judgement`.
Likeness Liken(const DumpFile& a_file, const probe::TensorRecord& a, const DumpFile& b_file,
               const probe::TensorRecord& b, bool always_measure, probe::Judgement& judgement);

// The first argument in which two entries differ, or nothing. Ranks of one call share only some.
std::string_view DifferentArgument(const probe::Entry& a, const probe::Entry& b, bool same_rank);

}  // namespace sccl::compare
