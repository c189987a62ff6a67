#include "sccl/bootstrap/launcher/token.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sccl/bootstrap/launcher/variable.h"
#include "sccl/core/status.h"
#include "sccl/os/fd.h"
#include "sccl/os/process.h"

namespace sccl {
namespace {

using Path = std::filesystem::path;

constexpr size_t kMaxFileBytes = 4096;

std::string_view Trimmed(std::string_view text) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

// A relative path would differ between ranks, and XDG's rules say to ignore it.
absl::StatusOr<Path> ConfigDirectory() {
  if (Path path = Variable("XDG_CONFIG_HOME"); path.is_absolute()) return path;
  if (const Path home = Variable("HOME"); home.is_absolute()) return home / ".config";
  passwd entry{};
  passwd* user = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &user);
  if (user != nullptr && Path(user->pw_dir).is_absolute()) return Path(user->pw_dir) / ".config";
  return absl::FailedPreconditionError("there is no home directory to keep a key file in");
}

// The file appears complete or not at all, and never replaces another.
absl::Status Create(const Path& path) {
  std::error_code ignored;  // Creating the file reports it.
  std::filesystem::create_directories(path.parent_path().parent_path(), ignored);
  mkdir(path.parent_path().c_str(), S_IRWXU);
  std::string draft = path.string() + ".XXXXXX";
  const Fd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file.valid()) return SystemError("cannot be made");
  const absl::Cleanup remove_draft = [&draft] { unlink(draft.c_str()); };
  std::string text;
  for (int word = 0; word < 4; ++word) {
    absl::StrAppend(&text, absl::Hex(RandomWord(), absl::kZeroPad16));
  }
  text += '\n';
  if (write(file.get(), text.data(), text.size()) != std::ssize(text) || fsync(file.get()) != 0) {
    return SystemError("cannot be written");
  }
  // NFS has only the first of these, and some other file systems only the second.
  if (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST ||
      renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0 ||
      errno == EEXIST) {
    return absl::OkStatus();
  }
  return SystemError("cannot be made");
}

absl::StatusOr<std::string> ReadOrCreate(const Path& path) {
  if (access(path.c_str(), F_OK) != 0) SCCL_RETURN_IF_ERROR(Create(path));
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat facts{};
  if (!file.valid() || fstat(file.get(), &facts) != 0) return SystemError("cannot be opened");
  if (!S_ISREG(facts.st_mode)) return absl::FailedPreconditionError("is not a regular file");
  if (facts.st_uid != geteuid()) return absl::FailedPreconditionError("belongs to another user");
  if ((facts.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return absl::FailedPreconditionError("is open to other users, and needs mode 600");
  }
  std::array<char, kMaxFileBytes + 1> bytes{};
  const ssize_t size = read(file.get(), bytes.data(), bytes.size());
  if (size < 0) return SystemError("cannot be read");
  if (size == bytes.size()) {
    return absl::FailedPreconditionError(absl::StrCat("has over ", kMaxFileBytes, " bytes"));
  }
  const std::string_view token = Trimmed(std::string_view(bytes.data(), size));
  if (token.empty()) return absl::FailedPreconditionError("is empty");
  return std::string(token);
}

absl::Status Explain(std::string_view subject, const absl::Status& problem) {
  return {problem.code(), absl::StrCat("SCCL_TOKEN is not set, and ", subject, problem.message())};
}

}  // namespace

absl::StatusOr<std::string> SharedToken() {
  if (const std::string_view token = Trimmed(Variable("SCCL_TOKEN")); !token.empty()) {
    return std::string(token);
  }
  const absl::StatusOr<Path> directory = ConfigDirectory();
  if (!directory.ok()) return Explain("", directory.status());
  const Path path = *directory / "sccl" / "token";
  absl::StatusOr<std::string> token = ReadOrCreate(path);
  if (token.ok()) return token;
  return Explain(absl::StrCat("the key file ", absl::Utf8SafeCHexEscape(path.string()), " "),
                 token.status());
}

}  // namespace sccl
