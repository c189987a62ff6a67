#include "sccl/dfx/task.h"

#include "absl/strings/str_cat.h"

namespace sccl {

std::string Task::Describe() const {
  std::string text = absl::StrCat(NameIn(kTaskStreamNames, stream), " task ", id, ": ",
                                  NameIn(kTaskKindNames, kind), ", ");
  if (link == TaskLink::kLocal) {
    absl::StrAppend(&text, "local");
  } else if (kind == TaskKind::kKernel && peer == kNoPeer) {
    absl::StrAppend(&text, "over peer memory");
  } else {
    absl::StrAppend(&text, peer == kNoPeer ? "any rank" : absl::StrCat("rank ", peer), " over ",
                    NameIn(kTaskLinkNames, link));
  }
  absl::StrAppend(&text, ", ", bytes, " bytes");
  if (repeats > 1) absl::StrAppend(&text, " ", repeats, " times");
  if (source != 0) absl::StrAppend(&text, " from 0x", absl::Hex(source));
  if (destination != 0) absl::StrAppend(&text, " to 0x", absl::Hex(destination));
  absl::StrAppend(&text, ", ", NameIn(kTaskStateNames, state), "; ");
  if (!algorithm.empty()) absl::StrAppend(&text, "round ", round, " of ", algorithm, " in ");
  if (call_number != 0) absl::StrAppend(&text, "call ", call_number, ", ");
  return text + call.Describe();
}

std::string Task::Abbreviate() const {
  static constexpr auto kCodes =
      std::to_array<std::string_view>({"M", "R", "S", "RV", "NR", "NW", "K"});
  return absl::StrCat(NameIn(kCodes, kind), "(", peer == kNoPeer ? "/" : absl::StrCat(peer), ")");
}

}  // namespace sccl
