// Turning the probe on and off. Thread-safe.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "sccl/config/settings.h"

namespace sccl::probe {

// Replaces any earlier configuration, with a warning. After an error, that one stays.
absl::Status Load(const std::string& path, const std::string& framework);

// Loads the file that `settings` name, unless it has been loaded so already, or the program has
// called Load or Reset.
absl::Status LoadAsSet(const Settings& settings);

// Writes out what has been recorded, turns the probe off, and goes back to step 0.
void Reset();

}  // namespace sccl::probe
