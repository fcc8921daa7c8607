// A step made ready to run on the processor, and what it is given when it runs.
#pragma once

#include <memory>
#include <span>

#include "backends/tactic.h"
#include "base/thread_pool.h"

namespace kiln::cpu {

/// Working memory, in floats. It starts on a cache line, and holds garbage.
struct Scratch {
  int64_t shared = 0;
  int64_t per_thread = 0;
};

/// One pass of an executor over its plan.
struct Run {
  int64_t batch;
  /// The start of each of Plan::buffers.
  std::span<void* const> buffers;
  ThreadPool& pool;
  float* scratch;
  Scratch scratch_size;

  /// An operand's first element.
  template <class T = float>
  T* address(const Layout& operand) const {
    return static_cast<T*>(buffers[operand.buffer]) + operand.offset.at(batch);
  }
  float* shared_scratch() const { return scratch; }
  float* thread_scratch(int thread) const {
    return scratch + scratch_size.shared + thread * scratch_size.per_thread;
  }
};

/// Immutable, so that executors can share it. Its step outlives it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual Scratch scratch() const { return {}; }
  virtual void run(const Run& run) const = 0;
};

using Tactics = TacticTable<std::unique_ptr<Kernel>>;

/// The `make` of a tactic whose kernel needs only the step.
template <class T>
std::unique_ptr<Kernel> make_kernel(const Step& step) {
  return std::make_unique<T>(step);
}

// Each is in the file of the same name.
void add_reference_tactics(Tactics& table);

}  // namespace kiln::cpu
