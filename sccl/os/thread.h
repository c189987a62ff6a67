#pragma once

#include <functional>
#include <thread>

#include "absl/status/statusor.h"

namespace sccl {

// Starts a library thread. It blocks all signals, so that the program's handlers never run on it.
absl::StatusOr<std::thread> StartThread(const char* name, std::function<void()> body);

}  // namespace sccl
