#include "sccl/config/settings.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/debug/scoped_environment.h"

namespace sccl {
namespace {

using ::testing::AllOf;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using Strings = std::vector<std::string>;

absl::StatusOr<Settings> Load(Strings environment, const Strings& overrides = {}) {
  const ScopedEnvironment scope(std::move(environment));
  return LoadSettings(overrides);
}

SettingValue Find(const Settings& settings, std::string_view name) {
  const auto value = std::ranges::find(settings.values, name, &SettingValue::name);
  return value == settings.values.end() ? SettingValue() : *value;
}

std::string Refusal(Strings environment, const Strings& overrides = {}) {
  const absl::Status status = Load(std::move(environment), overrides).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

TEST(LoadSettings, Defaults) {
  const Settings settings = Load({}).value();
  Strings items;
  for (const SettingValue& value : settings.values) {
    items.push_back(absl::StrCat(value.name, "=", value.value, value.must_agree ? " agreed" : ""));
    EXPECT_EQ(OriginName(value.origin), "default");
  }
  EXPECT_EQ(
      items,
      (Strings{"SCCL_EXEC_TIMEOUT=1836", "SCCL_CONNECT_TIMEOUT=120", "SCCL_STALL_REPORT=15",
               "SCCL_BUFFSIZE=16 agreed", "SCCL_DETERMINISTIC=true agreed", "SCCL_ALGO=auto agreed",
               "SCCL_PROTO=auto", "SCCL_ENTRY_LOG_ENABLE=off", "SCCL_PLAN_CACHE=on",
               "SCCL_DEBUG_LEVEL=INFO", "SCCL_DEBUG_SUBSYS=TOPO,BOOTSTRAP", "SCCL_DEBUG_FILE="}));
}

TEST(LoadSettings, EachVariableSetsItsField) {
  const Settings settings =
      Load({"SCCL_EXEC_TIMEOUT=0.25", "SCCL_CONNECT_TIMEOUT=1.5", "SCCL_STALL_REPORT=0.00",
            "SCCL_BUFFSIZE=4096", "SCCL_DETERMINISTIC= Strict\r", "SCCL_ALGO=TWO-SHOT",
            "SCCL_PROTO=single-copy", "SCCL_ENTRY_LOG_ENABLE=1", "SCCL_PLAN_CACHE=Off"})
          .value();
  EXPECT_EQ(settings.exec_timeout, absl::Milliseconds(250));
  EXPECT_EQ(settings.connect_timeout, absl::Milliseconds(1500));
  EXPECT_EQ(settings.stall_report, absl::InfiniteDuration());
  EXPECT_EQ(settings.buffer_bytes, size_t{1} << 32);
  EXPECT_EQ(settings.determinism, Determinism::kStrict);
  EXPECT_EQ(settings.algorithm, "two-shot");
  EXPECT_EQ(settings.protocol, ProtocolChoice::kSingleCopy);
  EXPECT_TRUE(settings.entry_log);
  EXPECT_FALSE(settings.plan_cache);
}

TEST(LoadSettings, AutomaticAlgorithmHasFourSpellings) {
  for (const std::string word : {"auto", "Default", "na", "NULL"}) {
    EXPECT_EQ(Load({"SCCL_ALGO=one-shot"}, {"SCCL_ALGO=" + word}).value().algorithm, "");
  }
}

TEST(LoadSettings, ApiOutranksEnvironmentAndEmptyIsUnset) {
  const Settings settings = Load({"SCCL_BUFFSIZE=bad", "SCCL_PROTO=staged", "SCCL_ALGO= \r"},
                                 {"SCCL_BUFFSIZE=2", " sccl_buffsize = 3", "SCCL_PROTO="})
                                .value();
  EXPECT_THAT(Find(settings, "SCCL_BUFFSIZE"), FieldsAre("SCCL_BUFFSIZE", "3", Origin::kApi, true));
  EXPECT_THAT(Find(settings, "SCCL_PROTO"),
              FieldsAre("SCCL_PROTO", "staged", Origin::kEnvironment, false));
  EXPECT_EQ(Find(settings, "SCCL_ALGO").origin, Origin::kDefault);
}

TEST(LoadSettings, BadValueNamesVariableValueAndExpectation) {
  const std::map<std::string, Strings> bad = {
      {"SCCL_EXEC_TIMEOUT",
       {".5", "5.", "1.234", "1.001", "-1", "+1", "1e3", "1.2.3", "1. 2", "nan", "2147483647.01",
        "99999999999999999999"}},
      {"SCCL_CONNECT_TIMEOUT", {"0", "7200.01"}},
      {"SCCL_STALL_REPORT", {"15s"}},
      {"SCCL_BUFFSIZE", {"0", "1.5", "4097", "16M", "0x10", "18446744073709551617"}},
      {"SCCL_DETERMINISTIC", {"1"}},
      {"SCCL_ALGO", {"ring"}},
      {"SCCL_PROTO", {"LL128"}},
      {"SCCL_PLAN_CACHE", {"2", "yes"}},
  };
  for (const auto& [name, values] : bad) {
    for (const std::string& value : values) {
      EXPECT_THAT(
          Refusal({absl::StrCat(name, "=", value)}),
          HasSubstr(absl::StrCat(name, "=\"", value, "\" (from the environment): expected ")));
    }
  }
  EXPECT_EQ(Refusal({}, {"SCCL_BUFFSIZE=1\n2"}),
            R"(SCCL_BUFFSIZE="1\n2" (from the api): expected whole MiB from 1 to 4096)");
  EXPECT_LT(Refusal({"SCCL_ALGO=" + std::string(5000, 'x')}).size(), 200u);
}

TEST(LoadSettings, RefusesBadOverrides) {
  EXPECT_THAT(Refusal({}, {"SCCL_ALGO"}), HasSubstr("expected NAME=value"));
  EXPECT_THAT(Refusal({}, {"SCCL_BUFSIZE=1"}),
              AllOf(HasSubstr("SCCL_BUFSIZE"), HasSubstr("known name is SCCL_BUFFSIZE")));
  EXPECT_THAT(Refusal({}, {"SCCL_EXEC=1"}), HasSubstr("known name is SCCL_EXEC_TIMEOUT"));
  EXPECT_THAT(Refusal({}, {"SCCL_DEBUG_LEVEL=WARN"}), HasSubstr("environment only"));
  EXPECT_THAT(Refusal({}, {"SCCL_RANK=1"}), HasSubstr("environment only"));
}

TEST(LoadSettings, ReportsLogVariablesAsTheLoggerTakesThem) {
  const Settings settings =
      Load({"SCCL_DEBUG_LEVEL=loud", "SCCL_DEBUG_SUBSYS=p2p,x,net", "SCCL_DEBUG_FILE=Log.%p"})
          .value();
  EXPECT_THAT(Find(settings, "SCCL_DEBUG_LEVEL"),
              FieldsAre("SCCL_DEBUG_LEVEL", "INFO", Origin::kDefault, false));
  EXPECT_EQ(Find(settings, "SCCL_DEBUG_SUBSYS").value, "NET,P2P");
  EXPECT_EQ(Find(settings, "SCCL_DEBUG_FILE").value, "Log.%p");
  EXPECT_EQ(Find(Load({"SCCL_DEBUG_SUBSYS="}).value(), "SCCL_DEBUG_SUBSYS").value, "^ALL");
}

TEST(LoadSettingsDeathTest, UnknownVariableWarnsOncePerProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A fresh process, which has not warned yet.
  const Strings environment = {"SCCL_EXEC_TIMOUT=secret", "SCCL_RANK=0", "SCCL_ALGO=auto", "A=b"};
  EXPECT_EXIT(std::_Exit(!(Load(environment).ok() && Load(environment).ok())),
              ::testing::ExitedWithCode(0),
              MatchesRegex("[^\n]* version [^\n]*\n\n[^\n]* WARN ignoring the unknown variable "
                           "SCCL_EXEC_TIMOUT; the nearest known name is SCCL_EXEC_TIMEOUT\n"));
}

TEST(CheckSettingsAgree, ComparesMeaningsOfAgreedSettingsOnly) {
  std::vector<std::vector<SettingValue>> ranks = {
      Load({}).value().values,
      Load({"SCCL_BUFFSIZE=016", "SCCL_ALGO=NA", "SCCL_PROTO=staged"}).value().values};
  EXPECT_TRUE(CheckSettingsAgree(ranks).ok());
  ranks.push_back(Load({"SCCL_BUFFSIZE=8"}).value().values);
  EXPECT_THAT(CheckSettingsAgree(ranks).message(),
              AllOf(HasSubstr("SCCL_BUFFSIZE"), HasSubstr(R"(0 has "16" and rank 2 has "8")")));
  ranks.back().clear();
  EXPECT_THAT(CheckSettingsAgree(ranks).message(), HasSubstr("rank 2 has no such setting"));
}

TEST(LoadSettingsProperty, AnySpellingGivesTheDrawnValueAndTextThatLoadsBack) {
  std::mt19937_64 random(1);
  const auto respell = [&](std::string text) {
    for (char& c : text) c = random() % 2 ? absl::ascii_toupper(c) : c;
    return absl::StrCat(std::string(random() % 3, ' '), text, random() % 2 ? " \r" : "");
  };
  const Strings protocols = {"auto", "staged", "single-copy"};
  for (int round = 0; round < 2000; ++round) {
    const uint64_t hundredths = 1 + (random() % 214748364700 >> random() % 38);
    const uint64_t mebibytes = 1 + random() % 4096;
    const size_t protocol = random() % protocols.size();
    Strings sources[2];
    for (const std::string& item :
         {"SCCL_EXEC_TIMEOUT=" +
              respell(absl::StrFormat("%d.%02d", hundredths / 100, hundredths % 100)),
          "SCCL_BUFFSIZE=" + respell(absl::StrFormat("%0*d", random() % 6, mebibytes)),
          "SCCL_PROTO=" + respell(protocols[protocol])}) {
      sources[random() % 2].push_back(item);
    }
    SCOPED_TRACE(::testing::PrintToString(sources));

    const Settings first = Load(sources[0], sources[1]).value();
    Strings canonical;
    for (const SettingValue& value : first.values) {
      canonical.push_back(value.name + "=" + value.value);
    }
    for (const Settings& settings : {first, Load(canonical).value()}) {
      ASSERT_EQ(settings.exec_timeout, absl::Milliseconds(hundredths * 10));
      ASSERT_EQ(settings.buffer_bytes, mebibytes << 20);
      ASSERT_EQ(settings.protocol, static_cast<ProtocolChoice>(protocol));
    }
  }
}

}  // namespace
}  // namespace sccl
