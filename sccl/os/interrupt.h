// Lets a program end the long waits of one of its threads, as for Ctrl-C.
#pragma once

namespace sccl {

struct InterruptCheck {
  bool Fires() const { return check != nullptr && check(user_data) != 0; }

  int (*check)(void* user_data) = nullptr;
  void* user_data = nullptr;
};

inline constinit thread_local InterruptCheck interrupt_check;

}  // namespace sccl
