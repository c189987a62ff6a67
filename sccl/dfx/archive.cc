#include "sccl/dfx/archive.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/config/json.h"
#include "sccl/core/status.h"
#include "sccl/dfx/dossier_format.h"
#include "sccl/os/fd.h"

namespace sccl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".sccl.json";

absl::Status MakePrivateDirectory(const fs::path& directory) {
  fs::path so_far;
  for (const fs::path& part : directory) {
    so_far /= part;
    if (access(so_far.c_str(), F_OK) != 0 && mkdir(so_far.c_str(), S_IRWXU) != 0 &&
        errno != EEXIST) {
      return SystemError(absl::StrCat("cannot create ", so_far.string()));
    }
  }
  return absl::OkStatus();
}

absl::Status WritePrivateFile(const std::string& path, std::string_view text) {
  // Past this limit the kernel would end the process with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && text.size() > limit.rlim_cur) {
    return SystemError(absl::StrCat("cannot write ", path), EFBIG);
  }
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file.valid()) return SystemError(absl::StrCat("cannot create ", path));
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) {
      absl::Status error = SystemError(absl::StrCat("cannot write ", path));
      unlink(path.c_str());
      return error;
    }
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

// Other ranks may be doing the same, so files that vanish meanwhile are no error.
void Prune(const std::string& directory, const std::string& keep) {
  const std::vector<std::string> paths =
      ListRecords(directory).value_or(std::vector<std::string>());
  uint64_t bytes = 0;
  for (size_t age = 0; age < paths.size(); ++age) {
    const std::string& path = paths[paths.size() - 1 - age];
    if (struct stat file{}; stat(path.c_str(), &file) == 0) bytes += file.st_size;
    if ((age >= kMostRecordFiles || bytes > kMostRecordBytes) && path != keep) unlink(path.c_str());
  }
}

}  // namespace

std::string RecordDirectory(std::string_view setting) {
  if (setting == "off") return "";
  if (!setting.empty()) return std::string(setting);
  for (const auto& [variable, below] :
       {std::pair("XDG_STATE_HOME", "/sccl"), {"HOME", "/.local/state/sccl"}}) {
    const char* const base = std::getenv(variable);
    if (base != nullptr && base[0] == '/') return absl::StrCat(base, below);
  }
  return "";
}

absl::StatusOr<std::string> SaveDossier(const std::string& directory, const Dossier& dossier,
                                        int rank) {
  SCCL_RETURN_IF_ERROR(MakePrivateDirectory(directory));
  const std::string time =
      absl::FormatTime("%Y%m%d-%H%M%S", absl::FromUnixNanos(dossier.time), absl::UTCTimeZone());
  std::string path =
      fs::path(directory) / absl::StrFormat("%s-%016x-%d%s", time, dossier.id, rank, kSuffix);
  SCCL_RETURN_IF_ERROR(WritePrivateFile(path, EncodeDossier(dossier)));
  Prune(directory, path);
  return path;
}

absl::StatusOr<std::vector<std::string>> ListRecords(const std::string& directory) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().native().ends_with(kSuffix)) paths.push_back(entry->path());
  }
  if (error) return absl::InvalidArgumentError(absl::StrCat(directory, ": ", error.message()));
  std::ranges::sort(paths);
  return paths;
}

absl::StatusOr<Dossier> LoadDossier(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadJsonText(path);
  absl::StatusOr<Dossier> dossier = text.ok() ? DecodeDossier(*text) : text.status();
  if (dossier.ok()) return dossier;
  return absl::InvalidArgumentError(absl::StrCat(path, ": ", dossier.status().message()));
}

}  // namespace sccl
