#include "sccl/debug/log_line.h"

#include <string>

#include "gtest/gtest.h"

namespace sccl::log_internal {
namespace {

TEST(OneLine, EscapesOnlyControlCharacters) {
  EXPECT_EQ(OneLine(std::string("\t\0\x7f\\'é", 7), 100), R"(\t\x00\x7f\'é)");
}

TEST(OneLine, CutsOnlyWhatDoesNotFit) {
  EXPECT_EQ(OneLine("abcdef", 6), "abcdef");
  EXPECT_EQ(OneLine("abcdefg", 6), "abc...");
  EXPECT_EQ(OneLine("abcde\n", 6), "abc...");
}

TEST(OneLine, DoesNotSplitACharacter) { EXPECT_EQ(OneLine("a€€€", 9), "a€..."); }

}  // namespace
}  // namespace sccl::log_internal
