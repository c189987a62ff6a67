#include "cli/compare/entry_reader.h"

#include "absl/strings/str_cat.h"
#include "cli/compare/entry_parser.h"
#include "cli/printable.h"
#include "sccl/core/status.h"

namespace sccl::compare {
namespace {

absl::Status NotADump() {
  return absl::InvalidArgumentError(
      absl::StrCat("not a dump of SCCL's probe; expected a \"version\", and \"", probe::kDumpFormat,
                   "\" as its \"format\""));
}

}  // namespace

absl::StatusOr<std::optional<probe::Entry>> EntryReader::Next() {
  if (place_ == Place::kStart) {
    if (stream_.Take('\xEF') && !(stream_.Take('\xBB') && stream_.Take('\xBF'))) return NotADump();
    SCCL_RETURN_IF_ERROR(Open());
    place_ = Place::kTop;
  }
  while (place_ != Place::kEnd) {
    SCCL_ASSIGN_OR_RETURN(std::optional<std::string> key, NextKey());
    if (!key) {
      place_ = place_ == Place::kData ? Place::kTop : Place::kEnd;
    } else if (place_ == Place::kTop) {
      SCCL_RETURN_IF_ERROR(ReadTopMember(*key));
    } else {
      std::optional<probe::Entry> entry(std::in_place);
      if (const absl::Status status = ParseEntry(stream_, *entry); !status.ok()) {
        return absl::InvalidArgumentError(
            absl::StrCat("entry \"", cli::Printable(*key), "\": ", status.message()));
      }
      entry->name = *std::move(key);
      return entry;
    }
  }
  if (!has_format_ || !has_version_) return NotADump();
  if (!stream_.AtEnd()) return Unexpected("the end of the file");
  return std::nullopt;
}

absl::StatusOr<std::optional<std::string>> EntryReader::NextKey() {
  const bool first = std::exchange(first_member_, false);
  if (stream_.Take('}')) return std::nullopt;
  if (!first && !stream_.Take(',')) return Unexpected("',' or '}'");
  SCCL_ASSIGN_OR_RETURN(Scalar key, ParseScalar(stream_));
  if (!key.text || !stream_.Take(':')) return Unexpected("a key and ':'");
  return std::move(key.text);
}

absl::Status EntryReader::ReadTopMember(const std::string& key) {
  if (key == "data") {
    place_ = Place::kData;
    return Open();
  }
  SCCL_ASSIGN_OR_RETURN(const Scalar value, ParseScalar(stream_));
  if (key == "format") {
    has_format_ = true;
    if (value.text != probe::kDumpFormat) return NotADump();
  } else if (key == "version") {
    has_version_ = true;
    if (value.whole.value_or(0) == 0) return NotADump();
    if (*value.whole > probe::kDumpVersion) {
      return absl::InvalidArgumentError(absl::StrCat("its format has version ", *value.whole,
                                                     ", and this release reads up to ",
                                                     probe::kDumpVersion, "; use a later SCCL"));
    }
  }
  return absl::OkStatus();
}

absl::Status EntryReader::Open() {
  first_member_ = true;
  return stream_.Take('{') ? absl::OkStatus() : Unexpected("'{'");
}

absl::Status EntryReader::Unexpected(std::string_view expected) {
  return absl::InvalidArgumentError(absl::StrCat(stream_.AtEnd() ? "cut short" : "bad JSON",
                                                 " at byte ", stream_.position(), "; expected ",
                                                 expected));
}

}  // namespace sccl::compare
