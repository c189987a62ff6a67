// A comparison's summary, for people and for programs. docs/cli.md lists the keys.
#pragma once

#include <string>
#include <string_view>

#include "cli/compare/dump.h"
#include "cli/compare/summary.h"

namespace sccl::compare {

// What was compared.
struct Subject {
  std::string dump_name;
  std::string reference_name;
  Dump dump;
  std::optional<Dump> reference;
  bool acc_check = false;
};

std::string ReportText(const Subject& subject, const Summary& summary);
std::string ReportJson(const Subject& subject, const Summary& summary);

// `text` as a JSON string that is also safe inside a page's script element.
std::string JsonString(std::string_view text);

}  // namespace sccl::compare
