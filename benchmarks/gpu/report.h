// Outcomes as tables for people and as JSON. README.md explains the columns and keys.
#pragma once

#include <span>
#include <string>

#include "benchmarks/gpu/measure.h"

namespace sccl::bench {

std::string HeadingText(const Experiment& experiment);
std::string TableText(const Experiment& experiment, const Outcome& outcome);
std::string SummaryText(std::span<const Outcome> outcomes);

std::string JsonText(const Experiment& experiment, std::span<const Outcome> outcomes);

}  // namespace sccl::bench
