// The part of PMIx's binary interface that SCCL uses. It is the same in all of libpmix.so.2.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"

namespace sccl::pmix {

inline constexpr int kSuccess = 0;
inline constexpr uint8_t kGlobalScope = 3;
inline constexpr uint16_t kBoolType = 1;
inline constexpr uint16_t kStringType = 3;

struct Process {
  std::array<char, 256> job;
  uint32_t rank;
};

struct Value {
  uint16_t type;
  union {
    bool flag;
    char* string;
    std::array<void*, 3> largest;
  };
};

struct Info {
  std::array<char, 512> key;
  uint32_t flags;
  Value value;
};

struct Library {
  int (*init)(Process* self, Info* info, size_t infos);
  int (*finalize)(const Info* info, size_t infos);
  int (*put)(uint8_t scope, const char* key, Value* value);
  int (*commit)();
  int (*fence)(const Process* processes, size_t count, const Info* info, size_t infos);
  // The value and its string come from malloc.
  int (*get)(const Process* owner, const char* key, const Info* info, size_t infos, Value** value);
  const char* (*error_string)(int status);
};

// Takes the copy that the program has loaded, else the launcher's own, else the system's. It is
// never unloaded.
absl::StatusOr<Library> Load();

}  // namespace sccl::pmix
