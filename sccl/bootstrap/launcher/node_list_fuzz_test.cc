#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "sccl/bootstrap/launcher/node_list.h"

// Whatever is accepted is one plain name, which is a list of itself.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto host = sccl::FirstHost({reinterpret_cast<const char*>(data), size});
  if (host && (host->find_first_of("[], ") != host->npos || sccl::FirstHost(*host) != host)) {
    std::abort();
  }
  return 0;
}
