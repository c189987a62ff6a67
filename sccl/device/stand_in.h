// A runtime for tests, which runs kernels on CPU threads. Linking it installs it, with two GPUs.
#pragma once

#include <atomic>
#include <barrier>
#include <cstdint>

namespace sccl::device {

// One thread's view of its block.
class StandInThread {
 public:
  struct Block {
    explicit Block(int threads) : barrier(threads) {}

    std::barrier<> barrier;
    std::atomic<bool> any{false};
    alignas(16) unsigned char shared[1024];
  };

  StandInThread(Block& block, int block_index, int blocks, int thread, int threads)
      : block_(block),
        block_index_(block_index),
        blocks_(blocks),
        thread_(thread),
        threads_(threads) {}

  int block() const { return block_index_; }
  int blocks() const { return blocks_; }
  int thread() const { return thread_; }
  int threads() const { return threads_; }
  void* shared_memory() const { return block_.shared; }

  // Waits for the block's other threads, and says whether any has ever passed true.
  bool SyncAny(bool value) const {
    if (value) block_.any = true;
    block_.barrier.arrive_and_wait();
    const bool any = block_.any;
    block_.barrier.arrive_and_wait();
    return any;
  }

 private:
  Block& block_;
  int block_index_;
  int blocks_;
  int thread_;
  int threads_;
};

// What Launch::kernel points to under the stand-in.
using StandInKernel = void (*)(const StandInThread& thread, const void* parameter);

}  // namespace sccl::device
