#include "sccl/dfx/finding.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/cord.h"

namespace sccl {
namespace {

constexpr std::string_view kPayload = "sccl.Finding";

}  // namespace

Finding Finding::Of(Fault fault, std::span<const int> culprits, uint64_t call) {
  Finding finding{.fault = fault, .call = call};
  finding.listed_count = static_cast<uint32_t>(std::min(culprits.size(), finding.listed.size()));
  std::ranges::copy(culprits.first(finding.listed_count), finding.listed.begin());
  return finding;
}

Finding Finding::In(const absl::Status& failure) {
  Finding finding{.fault = failure.ok() ? Fault::kNone : Fault::kOther};
  if (const auto bytes = failure.GetPayload(kPayload)) {
    std::string(*bytes).copy(reinterpret_cast<char*>(&finding), sizeof(finding));
  }
  return finding;
}

absl::Status Finding::AttachTo(absl::Status failure) const {
  failure.SetPayload(
      kPayload, absl::Cord(std::string_view(reinterpret_cast<const char*>(this), sizeof(*this))));
  return failure;
}

}  // namespace sccl
