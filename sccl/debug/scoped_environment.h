// For tests of code that reads environment variables.
#pragma once

#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

namespace sccl {

// While it lives, the process's whole environment is the given "NAME=value" items. Unlike setenv
// it keeps no memory afterwards, which matters to a fuzzer. Not thread-safe.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(std::vector<std::string> items) : items_(std::move(items)) {
    for (std::string& item : items_) pointers_.push_back(item.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment() { environ = saved_; }

 private:
  char** const saved_ = environ;
  std::vector<std::string> items_;
  std::vector<char*> pointers_;
};

}  // namespace sccl
