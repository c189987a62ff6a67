#include "sccl/os/remote_memory.h"

#include <cstddef>
#include <cstdint>

#include "gtest/gtest.h"

namespace sccl {
namespace {

TEST(ReadRemote, TrustsOnlyTheProcessThatHoldsTheToken) {
  const std::byte original{42};
  const auto address = reinterpret_cast<uintptr_t>(&original);
  std::byte copy{0};
  RemoteProcess process = ThisProcess();
  if (!ReadRemote(process, 0, nullptr, 0).ok()) GTEST_SKIP() << "process_vm_readv is refused here";
  EXPECT_TRUE(ReadRemote(process, address, &copy, 1).ok());
  EXPECT_EQ(copy, original);
  EXPECT_FALSE(ReadRemote(process, 8, &copy, 1).ok());
  ++process.token;
  EXPECT_FALSE(ReadRemote(process, address, &copy, 1).ok());
}

}  // namespace
}  // namespace sccl
