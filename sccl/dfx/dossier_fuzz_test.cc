#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "sccl/dfx/dossier_format.h"
#include "sccl/dfx/report.h"

// Whatever is accepted can be diagnosed and drawn, and is accepted again once it is written.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto dossier = sccl::DecodeDossier({reinterpret_cast<const char*>(data), size});
  if (!dossier.ok()) {
    CHECK(absl::IsInvalidArgument(dossier.status()));
    return 0;
  }
  const std::vector<sccl::Dossier> merged = sccl::Collate({*dossier, *dossier});
  CHECK_EQ(merged.size(), 1U);
  CHECK(sccl::ReportAsJson(merged[0]).starts_with('{'));
  CHECK(sccl::TraceAsJson(merged).starts_with('{'));
  CHECK_OK(sccl::DecodeDossier(sccl::EncodeDossier(*dossier)).status());
  return 0;
}
