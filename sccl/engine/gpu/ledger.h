// What a launch tells the host and the next launch: its calls' records, and how it ended. `calls`
// is how many collectives this rank has started.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/block.h"
#include "sccl/engine/gpu/program.h"
#include "sccl/engine/gpu/reduce.h"

namespace sccl::gpu {

template <class Thread>
class Ledger {
 public:
  SCCL_DEVICE Ledger(const Thread& thread, const Program& program)
      : thread_(thread), program_(program), home_(*program.home), leads_(thread.thread() == 0) {}

  // Packets spare the record a fence, which would cross the bus. The last threads post them, since
  // in a short call they have no data.
  SCCL_DEVICE void Announce(Team team, const Task& task, uint64_t calls) const {
    const auto* const record = reinterpret_cast<const std::byte*>(&task);
    const uint32_t from_end = team.threads - 1 - team.thread;
    SCCL_ROLLED for (uint32_t i = from_end; i < 2 * kRecordWords; i += team.threads) {
      thread_.Store(&program_.window->history[calls % kHistory][i],
                    Stamp(Get<uint32_t>(record, i), calls));
    }
    if (from_end == 0) thread_.Store(&program_.window->head, calls);
  }

  SCCL_DEVICE void Retire(const Task& task, uint64_t calls) const {
    if (task.arrivals != nullptr) thread_.Add(task.arrivals, -uint64_t{task.arrivals_needed});
    if (task.ends_call) thread_.Store(&program_.window->tail, calls);
  }

  // The block that ends last does the rest, and one thread of it unless a block has failed.
  SCCL_DEVICE void Conclude(bool ok, const Task* last_task, uint64_t calls) const {
    const auto blocks = static_cast<uint64_t>(thread_.blocks());
    if (blocks > 1 || program_.ticket != 0) thread_.Flush();
    thread_.Sync();
    // Adding this block's part to `before` is what GCC 12 miscompiles.
    const uint64_t before =
        leads_ && blocks > 1 ? thread_.Add(&home_.blocks_done, ok ? 1 : 1 + kFailedBlock) : 0;
    const bool failed = !ok || before >= kFailedBlock;
    const bool concludes = leads_ && before % kFailedBlock == blocks - 1;
    if (thread_.SyncAny(concludes && failed)) SpoilOutputs();
    if (!concludes) return;
    if (blocks > 1) thread_.Store(&home_.blocks_done, 0);
    if (!failed && last_task != nullptr) {
      SCCL_ROLLED for (int i = 0; i + 1 < program_.task_count; ++i)
          thread_.Store(&home_.blocks_past[i], 0);
      thread_.Store(&home_.calls, calls);
      Retire(*last_task, calls);
    }
    if (program_.ticket != 0) thread_.ReleaseLocally(&program_.window->ticket, program_.ticket);
  }

 private:
  static constexpr uint64_t kFailedBlock = uint64_t{1} << 32;

  SCCL_DEVICE void SpoilOutputs() const {
    const auto spoil = [&](std::byte* output, uint64_t count, DataType type, uint32_t size) {
      if (output != nullptr)
        Spoil(Block<Thread>(thread_, program_).whole(), output, count, type, size);
      thread_.Flush();
      thread_.Sync();  // Outputs may overlap.
    };
    const Task* task = program_.tasks();
    SCCL_ROLLED for (int i = 0; i < program_.task_count; ++i, task = task->next()) {
      SCCL_ROLLED for (int j = 0; j <= task->receive_count; ++j) {
        const Range* range = &task->hub;
        if (j < task->receive_count) range = &task->receives()[j];
        spoil(range->output, range->count, task->formula.output_type, task->formula.output_size);
      }
    }
    SCCL_ROLLED for (int i = 0; i < program_.transfer_count; ++i) {
      const Transfer& transfer = program_.transfers()[i];
      if (!transfer.sends) spoil(transfer.data, transfer.count, transfer.type, transfer.size);
    }
  }

  const Thread& thread_;
  const Program& program_;
  Home& home_;
  bool leads_;
};

}  // namespace sccl::gpu
