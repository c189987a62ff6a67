#include "sccl/debug/log_options.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::ElementsAre;

TEST(ParseLogLevel, TakesNamesInAnyCaseAndNumbers) {
  EXPECT_EQ(ParseLogLevel(" wArn\r"), LogLevel::kWarn);
  EXPECT_EQ(ParseLogLevel("0"), LogLevel::kNone);
  EXPECT_EQ(ParseLogLevel("4"), LogLevel::kAbort);
  for (const char* bad : {"", "5", "-1", "WARNING"}) EXPECT_FALSE(ParseLogLevel(bad)) << bad;
}

TEST(ParseLogMask, NamesHaveTheirDocumentedBits) {
  LogMask bit = 1;
  for (const char* name : {"net", "topo", "bootstrap", "transport", "graph", "connect", "p2p",
                           "collective", "alloc"}) {
    EXPECT_EQ(ParseLogMask(name).mask, bit) << name;
    bit <<= 1;
  }
}

TEST(ParseLogMask, ListSelectsAndCaretInverts) {
  EXPECT_EQ(ParseLogMask("Net, P2P,,").mask, kLogNet | kLogP2p);
  EXPECT_EQ(ParseLogMask("^alloc,net").mask, kLogAll & ~(kLogAlloc | kLogNet));
  EXPECT_EQ(ParseLogMask("^").mask, kLogAll);
}

TEST(ParseLogMask, CaretCountsOnlyAtTheStart) {
  const ParsedLogMask parsed = ParseLogMask("net,^topo");
  EXPECT_EQ(parsed.mask, kLogNet);
  EXPECT_THAT(parsed.unknown_names, ElementsAre("^topo"));
}

TEST(LogMaskText, EveryMaskRoundTrips) {
  for (LogMask mask = 0; mask <= kLogAll; ++mask) {
    EXPECT_EQ(ParseLogMask(LogMaskText(mask)).mask, mask);
  }
}

TEST(ExpandLogPath, ReplacesKnownEscapesAndKeepsTheRest) {
  EXPECT_EQ(*ExpandLogPath("%h.%p.%%.%x.%", "n07", 41), "n07.41.%.%x.%");
  EXPECT_EQ(*ExpandLogPath("%%p%%%p%h", "%p", 41), "%p%41%p");
}

TEST(ExpandLogPath, RefusesAnOverlongResult) {
  EXPECT_TRUE(ExpandLogPath(std::string(4092, 'a') + "%h", "n07", 1).ok());
  EXPECT_FALSE(ExpandLogPath(std::string(4093, 'a') + "%h", "n07", 1).ok());
}

}  // namespace
}  // namespace sccl
