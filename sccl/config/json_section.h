// Reads the keys of one object in a configuration file, and notes the value in force for each.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sccl/config/json.h"

namespace sccl::config_internal {

// What reading a document has found, beside its values.
struct Findings {
  absl::Status first_error;
  std::vector<std::string> warnings;
};

// Each reader takes a variable that holds the key's default, and leaves it if the key is absent.
// A bad value goes to the findings and reading goes on, so that callers need not check each step.
class JsonSection {
 public:
  static constexpr size_t kMaxItems = 65536;

  // `object` may be absent. `canonical` receives the values in force.
  JsonSection(JsonField object, nlohmann::json& canonical, Findings& findings);

  // A member, which is from now on a known key. It is the caller's to give it to Note.
  JsonField Take(std::string_view key);
  void Note(std::string_view key, nlohmann::json value);
  // The member object `key`, or else `old_key`.
  JsonSection Section(std::string_view key, std::string_view old_key);

  void Flag(std::string_view key, bool& value);
  void Integer(std::string_view key, int64_t min, int64_t max, int64_t& value);
  // Makes the path absolute.
  void Path(std::string_view key, std::string& value);
  // The enumerators, or false and true, are in the order of `words`.
  template <typename Enum>
  void Word(std::string_view key, std::span<const std::string_view> words, Enum& value) {
    const size_t index = WordAt(Take(key), words, static_cast<size_t>(value));
    value = static_cast<Enum>(index);
    Note(key, words[index]);
  }

  // Which of `words` a field is, or `otherwise`.
  size_t WordAt(const JsonField& field, std::span<const std::string_view> words, size_t otherwise);
  // The items of what must be a list of `what`.
  std::vector<JsonField> Items(const JsonField& list, std::string_view what);
  // The items of a list of strings, without blank ones.
  std::vector<JsonField> Strings(const JsonField& list);

  // Returns `holds`. If it is false, `field` is in error.
  bool Expect(bool holds, const JsonField& field, std::string_view rule);
  void Warn(const JsonField& field, std::string_view text);

  // Call last. Refuses a misspelling of a known key, and warns of other unknown keys.
  void CheckKeys();

 private:
  JsonField object_;
  nlohmann::json& canonical_;
  Findings& findings_;
  std::vector<std::string_view> known_;
};

}  // namespace sccl::config_internal
