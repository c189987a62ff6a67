#include "sccl/probe/files.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/os/clock.h"

namespace sccl::probe {
namespace {

constexpr size_t kBufferBytes = 64 << 10;
constexpr size_t kMostOpen = 128;
constexpr absl::Duration kLeastPeriod = absl::Milliseconds(200);
constexpr int kPeriodsPerCopy = 20;

std::string PartOf(const std::string& path) { return path + ".part"; }

absl::Status MakeFoldersFor(const std::string& path) {
  for (size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (access(folder.c_str(), F_OK) != 0 && mkdir(folder.c_str(), 0750) != 0 && errno != EEXIST) {
      return SystemError(absl::StrCat("cannot make ", folder));
    }
  }
  return absl::OkStatus();
}

absl::Status CreatePart(const std::string& path, Fd& part) {
  const auto create = [&] {
    part =
        Fd(open(PartOf(path).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0640));
    return part.valid();
  };
  if (create()) return absl::OkStatus();
  SCCL_RETURN_IF_ERROR(MakeFoldersFor(path));
  return create() ? absl::OkStatus() : SystemError("open");
}

absl::Status WriteAll(const Fd& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) return SystemError("write");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

// Some file systems report a lack of space only when a file is closed.
absl::Status Finish(Fd part, const std::string& path) {
  if (close(fcntl(part.get(), F_DUPFD_CLOEXEC, 0)) != 0 && errno != EBADF)
    return SystemError("close");
  return std::rename(PartOf(path).c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                              : SystemError("rename");
}

absl::Status CopyStart(const Fd& from, const Fd& to, off_t bytes) {
  for (off_t at = 0; at < bytes;) {
    if (sendfile(to.get(), from.get(), &at, bytes - at) <= 0) return SystemError("copy");
  }
  return absl::OkStatus();
}

}  // namespace

bool Files::Check(const absl::Status& status, const std::string& path) {
  if (status.ok()) return true;
  unlink(PartOf(path).c_str());
  if (!std::exchange(warned_, true)) {
    SCCL_WARN("probe: cannot write %s (%s); the job goes on, but its dump will have gaps", path,
              status.message());
  }
  return false;
}

bool Files::Save(const std::string& path, std::string_view header,
                 std::span<const std::byte> data) {
  const auto save = [&] {
    Fd part;
    SCCL_RETURN_IF_ERROR(CreatePart(path, part));
    SCCL_RETURN_IF_ERROR(WriteAll(part, header));
    SCCL_RETURN_IF_ERROR(WriteAll(part, {reinterpret_cast<const char*>(data.data()), data.size()}));
    return Finish(std::move(part), path);
  };
  return Check(save(), path);
}

Files::Growing Files::Open(const std::string& path, const Shape& shape) {
  const absl::Duration start = Uptime();
  Growing file{Fd(), "", shape.tail, start};
  absl::Status status = CreatePart(path, file.part);
  const Fd before(published_.contains(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  const off_t kept = before.valid() ? lseek(before.get(), 0, SEEK_END) - std::ssize(shape.tail) : 0;
  if (status.ok()) status = CopyStart(before, file.part, kept);
  file.unwritten = kept > 0 ? std::string(shape.separator) : shape.head();
  if (!Check(status, path)) file.part = Fd();
  file.due += std::max(kLeastPeriod, (Uptime() - start) * kPeriodsPerCopy);
  return file;
}

void Files::Append(const std::string& path, const Shape& shape, std::string_view item) {
  auto found = growing_.find(path);
  if (found == growing_.end()) {
    if (growing_.size() == kMostOpen) Publish();
    found = growing_.emplace(path, Open(path, shape)).first;
  } else {
    found->second.unwritten += shape.separator;
  }
  Growing& file = found->second;
  file.unwritten += item;
  if (file.unwritten.size() < kBufferBytes) return;
  if (file.part.valid() && !Check(WriteAll(file.part, file.unwritten), path)) file.part = Fd();
  file.unwritten.clear();
}

absl::Duration Files::NextDue() const {
  absl::Duration due = absl::InfiniteDuration();
  for (const auto& [path, file] : growing_) due = std::min(due, file.due);
  return due;
}

void Files::Publish(absl::Duration due_by) {
  for (auto next = growing_.begin(); next != growing_.end();) {
    const auto current = next++;
    auto& [path, file] = *current;
    if (file.due > due_by) continue;
    if (file.part.valid()) {
      absl::Status status = WriteAll(file.part, file.unwritten.append(file.tail));
      if (status.ok()) status = Finish(std::move(file.part), path);
      if (Check(status, path)) published_.insert(path);
    }
    growing_.erase(current);
  }
}

}  // namespace sccl::probe
