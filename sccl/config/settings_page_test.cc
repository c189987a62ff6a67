#include "sccl/config/settings_page.h"

#include <fstream>
#include <iterator>
#include <string>

#include "gtest/gtest.h"

namespace sccl::config_internal {
namespace {

TEST(SettingsPage, IsUpToDate) {
  std::ifstream file("docs/settings.md");
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}), SettingsPage())
      << "docs/settings.md is stale. Regenerate it:\n"
         "  ./bazelw run //sccl/config:print_settings_page > docs/settings.md";
}

}  // namespace
}  // namespace sccl::config_internal
