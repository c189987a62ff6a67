#include "sccl/os/remote_memory.h"

#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "sccl/core/status.h"
#include "sccl/os/process.h"

namespace sccl {

RemoteProcess ThisProcess() {
  struct Token {
    uint64_t value = ProcessToken();
  };
  const uint64_t& token = PerProcess<Token>().value;
  return {getpid(), reinterpret_cast<uintptr_t>(&token), token};
}

absl::Status ReadRemote(const RemoteProcess& process, uint64_t address, std::byte* to,
                        size_t bytes) {
  uint64_t token = 0;
  const std::array<iovec, 2> local = {{{to, bytes}, {&token, sizeof(token)}}};
  const std::array<iovec, 2> remote = {
      {{std::bit_cast<void*>(address), bytes},
       {std::bit_cast<void*>(process.token_address), sizeof(token)}}};
  const ssize_t read =
      process_vm_readv(process.pid, local.data(), local.size(), remote.data(), remote.size(), 0);
  if (read < 0) return SystemError("process_vm_readv");
  if (static_cast<size_t>(read) < bytes) return SystemError("process_vm_readv", EFAULT);
  return token == process.token ? absl::OkStatus() : SystemError("process_vm_readv", ESRCH);
}

void AllowReadsFromDescendantsOf(int ancestor) {
  prctl(PR_SET_PTRACER, ancestor, 0, 0, 0);  // Fails, harmlessly, where there is no Yama.
}

}  // namespace sccl
