// One rank's buffers, holding symbols, and the rules about who may touch an element when.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "sccl/alg/check/symbols.h"
#include "sccl/alg/check/traffic.h"
#include "sccl/core/call.h"

namespace sccl {

// Accesses must come by segment, then by round, and a round's sends last. Each returns the rule
// that it breaks, or null.
class SymbolicMemory {
 public:
  struct Access {
    const Schedule& schedule;
    const Step& step;
    const Endpoint& range;
    uint64_t segment;
  };

  // Runs in place only if the call can.
  SymbolicMemory(const Call& call, Position position, uint64_t advance, bool in_place);

  const char* Read(const Access& access, std::vector<Symbol>& values);
  // `messages` carry the values.
  const char* Send(const Access& access, std::span<const int> messages,
                   std::vector<Symbol>& values);
  // Adds to `trailed` the messages of the round before that it overwrites.
  const char* Write(const Access& access, std::span<const Symbol> values,
                    Traffic::Indices& trailed);

  // Unset if it was not written.
  Symbol Result(uint64_t offset) const;
  uint64_t partials() const { return partials_.size(); }
  uint64_t spare() const { return spare_.size(); }

 private:
  struct Touch {
    const Step* step = nullptr;
    uint64_t index = 0;  // Within the step's range, or kSeveral if touches of one round differ.
  };

  struct Cell {
    Symbol value;
    bool input = false;
    bool output = false;
    bool result = false;   // Written as output.
    bool changed = false;  // Not merely by a copy onto itself.
    bool copied = false;   // Last written by a copy from the input to the output.
    uint64_t segment = kUntouched;
    Touch read;
    Touch written;
    Touch sent;
  };

  static constexpr uint64_t kUntouched = -1;
  static constexpr uint64_t kSeveral = -1;

  // Fills cells_.
  const char* Locate(const Access& access, bool writes);
  const char* Load(const Access& access, std::vector<Symbol>& values);

  uint64_t advance_;
  uint64_t input_start_ = 0;
  uint64_t output_start_ = 0;
  std::vector<Cell> buffers_;
  std::deque<Cell> partials_;
  std::deque<Cell> spare_;
  std::vector<Cell*> cells_;

  struct Sent {
    const Cell* first;
    int message;
  };
  std::vector<Sent> sent_;  // By the latest round that sent any.
  const Step* latest_send_ = nullptr;
  uint64_t latest_segment_ = 0;
};

}  // namespace sccl
