#include "sccl/core/call.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sccl {
namespace {

std::string DescribeCounts(std::span<const Block> blocks) {
  constexpr size_t kMostShown = 16;
  const auto shown = blocks.first(std::min(blocks.size(), kMostShown));
  const auto count = [](std::string* out, const Block& block) {
    absl::StrAppend(out, block.count);
  };
  return absl::StrCat("[", absl::StrJoin(shown, " ", count),
                      shown.size() < blocks.size() ? " ...]" : "]");
}

}  // namespace

std::string DescribeLabels(std::string_view tag, std::string_view algorithm,
                           uint64_t debug_number) {
  std::vector<std::string> fields;
  if (!tag.empty()) fields.push_back(absl::StrCat("tag=\"", absl::Utf8SafeCEscape(tag), "\""));
  if (!algorithm.empty()) fields.push_back(absl::StrCat("algorithm=", algorithm));
  if (debug_number != 0) fields.push_back(absl::StrCat("debug=", debug_number));
  return absl::StrJoin(fields, ", ");
}

std::string Call::Describe() const {
  std::vector<std::string> fields;
  if (stride != 0) fields.push_back(absl::StrCat("stride=", stride));
  if (extras != nullptr) {
    if (!extras->input_blocks.empty()) {
      fields.push_back(absl::StrCat("sendcounts=", DescribeCounts(extras->input_blocks)));
    }
    if (!extras->output_blocks.empty()) {
      fields.push_back(absl::StrCat("recvcounts=", DescribeCounts(extras->output_blocks)));
    }
    std::string labels = DescribeLabels(extras->tag, extras->algorithm, extras->debug_number);
    if (!labels.empty()) fields.push_back(std::move(labels));
  }
  return signature.Describe(absl::StrJoin(fields, ", "));
}

}  // namespace sccl
