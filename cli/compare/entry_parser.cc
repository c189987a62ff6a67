#include "cli/compare/entry_parser.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "cli/printable.h"
#include "nlohmann/json.hpp"
#include "sccl/core/status.h"

namespace sccl::compare {
namespace {

using probe::Entry;
using Json = nlohmann::json;

// The object or list that a value is in.
enum class In : uint8_t {
  kNothing,
  kIgnored,
  kEntry,
  kArguments,
  kSendCounts,
  kRecvCounts,
  kInputs,
  kOutputs,
  kBuffer,
  kShape,
  kFindings,
  kFinding,
  kFindingRanks,
};

// The parser's events. Without an entry to fill, it keeps a lone scalar and ignores the rest.
// NOLINTBEGIN(readability-identifier-naming): the library names these functions.
class Handler {
 public:
  explicit Handler(Entry* entry) : entry_(entry) {}

  absl::Status Parse(JsonStream& stream) {
    JsonStream::Iterator next = stream.BeginValue();
    if (Json::sax_parse(next, JsonStream::Iterator(), this, Json::input_format_t::json,
                        /*strict=*/false)) {
      if (lone_.number) --next;  // The parser saw the number's end by reading past it.
      return absl::OkStatus();
    }
    if (error_.empty()) {
      error_ = stream.value_is_too_long()
                   ? absl::StrCat("a value is over ", JsonStream::kMaxValueBytes >> 20, " MiB long")
                   : absl::StrCat(stream.AtEnd() ? "cut short" : "bad JSON", " at byte ",
                                  stream.position());
    }
    return absl::InvalidArgumentError(error_);
  }

  Scalar& lone() { return lone_; }

  bool null() { return true; }
  bool boolean(bool) { return Value({}); }
  bool binary(Json::binary_t&) { return Value({}); }
  bool number_integer(int64_t n) { return Value({nullptr, static_cast<double>(n), {}}); }
  bool number_unsigned(uint64_t n) { return Value({nullptr, static_cast<double>(n), n}); }
  bool number_float(double x, const std::string&) { return Value({nullptr, x, {}}); }
  bool string(std::string& text) { return Value({&text, {}, {}}); }
  bool key(std::string& name) {
    key_ = name;
    return true;
  }
  bool start_object(size_t) { return Open(Object()); }
  bool start_array(size_t) { return Open(List()); }
  bool end_object() { return end_array(); }
  bool end_array() {
    --depth_;
    return true;
  }
  bool parse_error(size_t, const std::string&, const Json::exception&) { return false; }
  // NOLINTEND(readability-identifier-naming)

 private:
  struct Token {
    const std::string* text = nullptr;
    std::optional<double> number;
    std::optional<uint64_t> whole;
  };

  In in() const { return open_[depth_]; }
  bool Is(std::string_view key) const { return key_ == key; }

  bool Open(In what) {
    // A known key with a list or an object in place of its scalar is refused here.
    if (what == In::kIgnored && in() != In::kNothing && !Value({})) return false;
    if (depth_ + 1 == open_.size()) return Fail("is nested too deeply");
    open_[++depth_] = what;
    return true;
  }

  In Object() {
    if (in() == In::kNothing && entry_ != nullptr) return In::kEntry;
    if (in() == In::kEntry && Is("input_kwargs")) return In::kArguments;
    if (in() == In::kInputs || in() == In::kOutputs) {
      buffer_ = &(in() == In::kInputs ? entry_->inputs : entry_->outputs).emplace_back();
      buffer_->count = 1;
      return In::kBuffer;
    }
    if (in() != In::kFindings) return In::kIgnored;
    entry_->findings.emplace_back();
    return In::kFinding;
  }

  In List() const {
    if (in() == In::kEntry && Is("input_args")) return In::kInputs;
    if (in() == In::kEntry && Is("output")) return In::kOutputs;
    if (in() == In::kEntry && Is("findings")) return In::kFindings;
    if (in() == In::kArguments && Is("send_counts")) return In::kSendCounts;
    if (in() == In::kArguments && Is("recv_counts")) return In::kRecvCounts;
    if (in() == In::kBuffer && Is("shape")) return In::kShape;
    return in() == In::kFinding && Is("ranks") ? In::kFindingRanks : In::kIgnored;
  }

  bool Value(const Token& token) {
    token_ = token;
    switch (in()) {
      case In::kNothing:
        lone_ = {token.text != nullptr ? std::optional(*token.text) : std::nullopt, token.number,
                 token.whole};
        return true;
      case In::kIgnored:
        return true;
      case In::kEntry:
        return EntryValue(*entry_);
      case In::kArguments:
        return ArgumentValue(*entry_);
      case In::kBuffer:
        return BufferValue(*buffer_);
      case In::kFinding:
        return FindingValue(entry_->findings.back());
      case In::kSendCounts:
        return Get(entry_->send_counts.emplace_back());
      case In::kRecvCounts:
        return Get(entry_->recv_counts.emplace_back());
      case In::kFindingRanks:
        return Get(entry_->findings.back().ranks.emplace_back());
      case In::kShape: {
        uint64_t extent = 0;
        return Get(extent) && (!__builtin_mul_overflow(buffer_->count, extent, &buffer_->count) ||
                               Fail("is too large"));
      }
      default:
        return Fail("is in a list that should hold objects");
    }
  }

  bool EntryValue(Entry& to) {
    if (Is("kind")) return GetWord(probe::kEntryKindNames, to.kind);
    if (Is("order")) return Get(to.order);
    if (Is("communicator")) return Get(to.communicator);
    if (Is("communicator_id")) {
      return (token_.text != nullptr && absl::SimpleHexAtoi(*token_.text, &to.communicator_id)) ||
             Fail("is not 16 hexadecimal digits");
    }
    if (Is("rank")) return Get(to.rank);
    if (Is("algorithm")) return Get(to.algorithm);
    if (Is("engine")) return Get(to.engine);
    if (Is("deterministic")) return Get(to.deterministic);
    if (Is("parent")) return Get(to.parent);
    if (Is("label")) return Get(to.label);
    if (Is("error")) return Get(to.error);
    if (Is("input_kwargs")) return Fail("is not an object");
    return List() == In::kIgnored || Fail("is not a list");
  }

  bool ArgumentValue(Entry& to) {
    if (Is("operation")) return GetWord(probe::kOperationNames, to.operation);
    if (Is("ranks")) return Get(to.ranks);
    if (Is("count")) return Get(to.count);
    if (Is("op")) return GetWord(kReduceOpNames, to.op.emplace());
    if (Is("root")) return Get(to.root.emplace());
    if (Is("tag")) return Get(to.tag.emplace());
    if (Is("factor")) return Get(to.factor.emplace());
    return List() == In::kIgnored || Fail("is not a list");
  }

  bool BufferValue(probe::TensorRecord& to) {
    if (Is("dtype")) {
      const auto* info = std::ranges::find(kTypes, Text(), &TypeInfo::name);
      if (info != kTypes.end()) to.type = info->type;
      return info != kTypes.end() || Fail("is not an element type");
    }
    if (Is("Max")) return Get(to.max.emplace());
    if (Is("Min")) return Get(to.min.emplace());
    if (Is("Mean")) return Get(to.mean.emplace());
    if (Is("Norm")) return Get(to.norm.emplace()) && (*to.norm >= 0 || Fail("is not 0 or more"));
    if (Is("md5")) return Get(to.md5);
    if (Is("data_name")) return Get(to.data_name);
    if (Is("nan_count")) return Get(to.nans);
    if (Is("pos_inf_count")) return Get(to.positive_infinities);
    if (Is("neg_inf_count")) return Get(to.negative_infinities);
    if (Is("first_bad_index")) return Get(to.first_bad.emplace());
    return List() == In::kIgnored || Fail("is not a list");
  }

  bool FindingValue(probe::FindingRecord& to) {
    if (Is("task")) return Get(to.task);
    if (Is("kind")) return Get(to.kind);
    if (Is("message")) return Get(to.message);
    if (Is("index")) return Get(to.index.emplace());
    if (Is("severity")) to.is_error = Text() != "warning";
    return List() == In::kIgnored || Fail("is not a list");
  }

  std::string_view Text() const {
    return token_.text != nullptr ? *token_.text : std::string_view();
  }

  bool Get(std::string& to) {
    to = Text();
    return token_.text != nullptr || Fail("is not a string");
  }

  bool Get(uint64_t& to) {
    to = token_.whole.value_or(0);
    return token_.whole || Fail("is not a whole number");
  }

  bool Get(int& to) {
    const double number = token_.number.value_or(NAN);
    if (!(std::abs(number) <= INT_MAX) || number != std::trunc(number)) {
      return Fail("is not a 32-bit integer");
    }
    to = static_cast<int>(number);
    return true;
  }

  bool Get(double& to) {
    to = token_.number.value_or(0);
    return token_.number || absl::SimpleAtod(Text(), &to) || Fail("is not a number");
  }

  template <class Words, class Enum>
  bool GetWord(const Words& words, Enum& to) {
    const auto word = std::ranges::find(words, Text());
    if (word != words.end()) to = static_cast<Enum>(word - words.begin());
    return word != words.end() || Fail("is not one that this release knows");
  }

  bool Fail(std::string_view problem) {
    error_ = absl::StrCat("the value of \"", cli::Printable(key_), "\" ", problem);
    return false;
  }

  Entry* const entry_;
  probe::TensorRecord* buffer_ = nullptr;
  std::array<In, 32> open_ = {In::kNothing};
  size_t depth_ = 0;
  std::string key_;
  Token token_;
  Scalar lone_;
  std::string error_;
};

}  // namespace

absl::StatusOr<Scalar> ParseScalar(JsonStream& stream) {
  Handler handler(nullptr);
  SCCL_RETURN_IF_ERROR(handler.Parse(stream));
  return std::move(handler.lone());
}

absl::Status ParseEntry(JsonStream& stream, Entry& entry) {
  if (!stream.AtEnd() && *stream.BeginValue() != '{') {
    return absl::InvalidArgumentError("is not an object");
  }
  return Handler(&entry).Parse(stream);
}

}  // namespace sccl::compare
