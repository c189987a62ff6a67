#include <iostream>

#include "sccl/config/settings_page.h"

int main() {
  std::cout << sccl::config_internal::SettingsPage() << std::flush;
  return std::cout.good() ? 0 : 1;
}
