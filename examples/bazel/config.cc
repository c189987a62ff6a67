// Reads the settings, with one that outranks the environment.

#include <iostream>
#include <string>

#include "sccl/config/settings.h"

int main() {
  const std::string overrides[] = {"SCCL_BUFFSIZE=2"};
  const auto settings = sccl::LoadSettings(/*algorithm_names=*/{}, overrides);
  if (!settings.ok()) {
    std::cerr << settings.status() << "\n";
    return 1;
  }
  std::cout << "buffers of " << settings->buffer_bytes << " bytes\n";
}
