#include "sccl/config/algorithm_request.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sccl/config/value_text.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"

namespace sccl {
namespace {

using config_internal::OneOf;
using config_internal::ParseWord;
using config_internal::Quoted;

constexpr size_t kMaxTextBytes = 4096;

constexpr std::string_view kAutomatic[] = {"auto", "default", "NA", "null"};
constexpr std::string_view kLevelWords[kLevels + 1] = {"level0", "level1", "level2", "level3"};

// What may stand before "=". The first ones name kCollectives. Sends and receives have one
// schedule, so their entries are checked and then dropped.
constexpr std::string_view kKeys[] = {
    "allreduce", "reduce",  "broadcast", "allgather", "reducescatter", "scatter", "gather",
    "alltoall",  "barrier", "send",      "receive",   "sendrecv",      "others"};
constexpr Operation kCollectives[] = {
    Operation::kAllReduce, Operation::kReduce,        Operation::kBroadcast,
    Operation::kAllGather, Operation::kReduceScatter, Operation::kScatter,
    Operation::kGather,    Operation::kAlltoAll,      Operation::kBarrier};
constexpr size_t kOthers = std::size(kKeys) - 1;

using WishesByKey = std::array<std::optional<AlgorithmWish>, std::size(kKeys)>;

size_t KeyOf(size_t operation) {
  while (kOperations[operation].uneven) --operation;  // V forms come right after their operation.
  return std::ranges::find(kCollectives, static_cast<Operation>(operation)) - kCollectives;
}

class Parser {
 public:
  Parser(std::string_view text, std::span<const std::string_view> names)
      : typed_(text), names_(names) {
    std::ranges::remove_copy_if(text, std::back_inserter(text_), absl::ascii_isspace);
  }

  absl::Status Request(WishesByKey& wishes) const {
    if (text_.empty()) return absl::OkStatus();
    for (const std::string_view entry : absl::StrSplit(text_, '/')) {
      const size_t equals = entry.find('=');
      if (equals == entry.npos) {
        if (entry.size() == text_.size()) return Wish(entry, wishes[kOthers].emplace());
        return Expected("operation=choice in each of the entries that \"/\" joins", entry);
      }
      const std::string_view word = entry.substr(0, equals);
      const std::optional<size_t> key = ParseWord(word, kKeys);
      if (!key) return Expected(absl::StrCat("an operation (", OneOf(kKeys), ")"), word);
      if (wishes[*key]) return Expected("each operation at most once", word);
      SCCL_RETURN_IF_ERROR(Wish(entry.substr(equals + 1), wishes[*key].emplace()));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Wish(std::string_view text, AlgorithmWish& wish) const {
    if (text.find_first_of(":;") == text.npos) return Name(text, wish.flat);
    std::array<bool, std::size(kLevelWords)> seen{};
    for (const std::string_view item : absl::StrSplit(text, ';')) {
      const size_t colon = item.find(':');
      if (colon == item.npos) return Expected("levelN:algorithm", item);
      const std::string_view word = item.substr(0, colon);
      const std::optional<size_t> level = ParseWord(word, kLevelWords);
      if (!level) return Expected(OneOf(std::span(kLevelWords).first(kLevels)), word);
      if (std::exchange(seen[*level], true)) return Expected("each level at most once", word);
      std::string ignored;
      SCCL_RETURN_IF_ERROR(
          Name(item.substr(colon + 1), *level < kLevels ? wish.levels[*level] : ignored));
    }
    if (seen[kLevels]) {
      static absl::once_flag warned;
      absl::call_once(warned, [] {
        SCCL_WARN("ignoring the algorithm for level3: the highest level is level2, between pods");
      });
    }
    return absl::OkStatus();
  }

  absl::Status Name(std::string_view word, std::string& name) const {
    if (const std::optional<size_t> index = ParseWord(word, names_)) {
      name = names_[*index];
    } else if (!ParseWord(word, kAutomatic)) {
      return Expected(absl::StrCat("an algorithm (", absl::StrJoin(names_, ", "), ") or auto"),
                      word);
    }
    return absl::OkStatus();
  }

  // `found` is a part of text_. The position is in the text as typed, and counts from 1.
  absl::Status Expected(std::string_view rule, std::string_view found) const {
    size_t at = 0;
    for (ptrdiff_t before = found.data() - text_.data(); at < typed_.size(); ++at) {
      if (!absl::ascii_isspace(typed_[at]) && before-- == 0) break;
    }
    return absl::InvalidArgumentError(absl::StrFormat("expected %s, but position %d has %s", rule,
                                                      at + 1,
                                                      found.empty() ? "nothing" : Quoted(found)));
  }

  std::string_view typed_;
  std::span<const std::string_view> names_;
  std::string text_;  // Without spaces.
};

}  // namespace

std::string AlgorithmWish::Text() const {
  std::string text = flat;
  for (size_t level = 0; level < kLevels; ++level) {
    if (levels[level].empty()) continue;
    absl::StrAppend(&text, text.empty() ? "" : ";", kLevelWords[level], ":", levels[level]);
  }
  return text;
}

absl::StatusOr<AlgorithmRequest> AlgorithmRequest::Parse(std::string_view text,
                                                         std::span<const std::string_view> names) {
  if (text.size() > kMaxTextBytes) {
    return absl::InvalidArgumentError(absl::StrCat("expected at most ", kMaxTextBytes, " bytes"));
  }
  WishesByKey given;
  SCCL_RETURN_IF_ERROR(Parser(text, names).Request(given));
  AlgorithmRequest request;
  for (size_t operation = 0; operation < kOperations.size(); ++operation) {
    if (kOperations[operation].pairwise) continue;
    const std::optional<AlgorithmWish>& own = given[KeyOf(operation)];
    if (const auto& wish = own ? own : given[kOthers]) request.wishes[operation] = *wish;
  }
  return request;
}

std::string AlgorithmRequest::Text() const {
  std::vector<std::string> texts;
  for (const Operation operation : kCollectives) texts.push_back(For(operation).Text());
  std::string commonest = std::ranges::max(
      texts, {}, [&](const std::string& text) { return std::ranges::count(texts, text); });
  std::vector<std::string> entries;
  for (size_t key = 0; key < texts.size(); ++key) {
    if (texts[key] == commonest) continue;
    entries.push_back(absl::StrCat(kKeys[key], "=", texts[key].empty() ? "auto" : texts[key]));
  }
  if (entries.empty()) return commonest;
  if (!commonest.empty()) entries.push_back(absl::StrCat(kKeys[kOthers], "=", commonest));
  return absl::StrJoin(entries, "/");
}

}  // namespace sccl
