#include "sccl/core/signature.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sccl {

std::string Signature::Describe(std::string_view extras) const {
  if (static_cast<size_t>(operation) >= kOperations.size()) return "an unknown operation";
  const OperationInfo& info = InfoOf(operation);
  std::vector<std::string> fields;
  if (operation != Operation::kBarrier) {
    if (!info.uneven) fields.push_back(absl::StrCat("count=", count));
    fields.push_back(absl::StrCat("type=", NameOf(type)));
  }
  if (output_type != type) fields.push_back(absl::StrCat("output=", NameOf(output_type)));
  if (info.reduces) fields.push_back(absl::StrCat("op=", NameOf(op)));
  if (info.rooted()) fields.push_back(absl::StrCat("root=", root));
  if (info.pairwise) {
    const bool any = operation == Operation::kRecv && root == kAnySource;
    fields.push_back(any ? "peer=any" : absl::StrCat("peer=", root));
    if (tag != 0) fields.push_back(absl::StrCat("tag=", static_cast<int32_t>(tag)));
  }
  if (!extras.empty()) fields.emplace_back(extras);
  return absl::StrCat(info.name, "(", absl::StrJoin(fields, ", "), ")");
}

}  // namespace sccl
