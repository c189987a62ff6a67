// The input is tried as a .npy file, and as a dump.json that is compared alone and with itself.
#include <sys/mman.h>

#include <cstdint>
#include <sstream>

#include "absl/log/check.h"
#include "cli/compare/page.h"
#include "cli/compare/report.h"
#include "cli/compare/saved_buffer.h"
#include "cli/compare/table.h"
#include "nlohmann/json.hpp"
#include "sccl/os/fd.h"

namespace sccl::compare {
namespace {

// Returns whether the dump could be read.
bool Compare(const Subject& subject) {
  std::ostringstream rows;
  TableWriter table(rows, TableWriter::Format::kJson);
  PageWriter page(subject.dump);
  Summary summary(2);
  const absl::Status status = ReadCalls(
      subject.dump, subject.reference ? &*subject.reference : nullptr,
      [&](const Call& call) {
        const JudgedCall judged = Judge(call, {subject.reference.has_value(), /*acc_check=*/true});
        summary.Add(judged);
        table.Add(judged);
        page.Add(judged);
      },
      [](double) {});
  CHECK(status.ok() || absl::IsInvalidArgument(status));
  if (!status.ok()) return false;
  table.Finish();
  CHECK(nlohmann::json::accept(rows.str()));
  CHECK(!ReportText(subject, summary).empty());
  CHECK(!subject.reference || summary.paired() == summary.calls());
  return true;
}

}  // namespace
}  // namespace sccl::compare

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (const auto elements = sccl::compare::NpyElements(text, sccl::DataType::kFloat32);
      elements.ok()) {
    CHECK(text.ends_with(*elements));
  }

  const sccl::Fd file(memfd_create("dump", MFD_CLOEXEC));
  CHECK_EQ(write(file.get(), data, size), static_cast<ssize_t>(size));
  sccl::compare::Subject subject;
  subject.dump.steps[0][0] = {"/proc/self/fd/" + std::to_string(file.get()), size};
  subject.dump.steps[0][1] = subject.dump.steps[0][0];
  if (sccl::compare::Compare(subject)) {
    // What the streaming reader takes, a parser of whole documents takes too.
    CHECK(nlohmann::json::accept(text));
    subject.reference = subject.dump;
    CHECK(sccl::compare::Compare(subject));
  }
  return 0;
}
