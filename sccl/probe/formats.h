// The text and bytes of the probe's files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sccl/probe/record.h"
#include "sccl/probe/session.h"

namespace sccl::probe {

// A dump is its head, its entries with commas between them, and its tail.
std::string DumpHead(const Session& session, int64_t step, int rank,
                     const std::string& data_folder);
// `listed` says which counts to give even if they are 0.
std::string DumpLine(const Entry& entry, const SummaryMode& listed);
inline constexpr std::string_view kDumpTail = "\n}}\n";

std::string NpyHeader(DataType type, uint64_t count);

std::string Md5(std::span<const std::byte> bytes);

// `name` as one short component of a path, which is neither hidden nor taken for an option.
// Different names stay different.
std::string FileNameFor(std::string_view name);

}  // namespace sccl::probe
