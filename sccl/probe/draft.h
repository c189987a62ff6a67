// Entries on their way to a dump.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sccl/probe/record.h"
#include "sccl/probe/session.h"
#include "sccl/probe/summary.h"
#include "sccl/probe/view.h"

namespace sccl::probe {

// Whose dump, of which step.
struct Place {
  std::string Folder() const;

  std::shared_ptr<const Session> session;
  std::string root;
  int64_t step = 0;
  int rank = 0;
};

// What is to be recorded of something's buffers. The arrays are by Side.
struct Wants {
  // The default figures of both buffers, and their elements.
  static Wants Everything() { return {{true, true}, {true, true}, SummaryMode()}; }

  bool any() const { return figures[kInput] || figures[kOutput]; }
  bool needs_copy(Side side) const { return saves[side] || (figures[side] && mode.md5); }
  void Add(const Wants& more);

  std::array<bool, 2> figures = {};
  std::array<bool, 2> saves = {};
  SummaryMode mode = {false, false, false, false, false, false, false, false};
};

// One buffer, as it was when it was read.
struct Reading {
  // With the figures that `mode` lists, but for the checksum.
  TensorRecord Record(const SummaryMode& mode) const;

  bool taken = false;
  DataType type = DataType::kUint8;
  uint64_t count = 0;
  Summary summary = Summary::Empty();
  SharedBytes copy = nullptr;
};

// A group or a named region. Its entry lists the buffers of the calls inside it, and is written
// when the region has ended and the last of those has been.
struct Region {
  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  Place place;
  Entry entry;
  Wants wants;
  std::shared_ptr<Region> outer;
  // For the writer's thread. By Side, and each with its call's order.
  std::array<std::vector<std::pair<uint64_t, TensorRecord>>, 2> buffers;
};

struct Draft {
  Place place;
  Entry entry;  // Without its buffers.
  Wants wants;
  bool listed = false;  // Whether it has an entry of its own, and is not just part of a region's.
  std::array<Reading, 2> readings = {};
  std::shared_ptr<Region> region = nullptr;  // The innermost.
};

// Has the writer's thread checksum and save the buffers, and add the entry.
void Post(Draft draft);

// Has it add a row to a CSV file.
void PostRow(std::string path, std::string header, std::string row);

}  // namespace sccl::probe
