// Runs a plan on a GPU, as one CUDA graph for each batch size.
#pragma once

#include "backends/backend.h"
#include "backends/cuda/gpu.h"

namespace kiln::cuda {

/// An executor whose runs can also be put on a stream, among other work.
class StreamExecutor : public Executor {
 public:
  virtual const Gpu& gpu() const = 0;

  /// Lets run() compute some samples of a batch while it copies others. For a plan that keeps its samples
  /// apart, one after the other in every input and output that grows with the batch.
  virtual void allow_portions() = 0;

  /// Puts one run on a stream, behind all earlier ones, and does not wait. The pointers are to the device's
  /// memory; those that are no multiple of kPortAlignment cost a copy. A stream that is being captured gets
  /// the kernels themselves, and it is for whoever launches that graph to keep it apart from other runs.
  virtual void enqueue(int64_t batch, std::span<const void* const> inputs, std::span<void* const> outputs,
                       StreamHandle stream) = 0;
  /// Puts later work on the stream behind those runs.
  virtual void precede(StreamHandle stream) const = 0;

  /// Its own stream, and its own places for the inputs and outputs, which never move.
  virtual StreamHandle stream() const = 0;
  virtual std::byte* input(size_t index) const = 0;
  virtual std::byte* output(size_t index) const = 0;
  /// Puts one run on those. It needs a Gpu::Scope.
  virtual void enqueue(int64_t batch) = 0;
};

/// `program` is from a CUDA back end. Some of the `threads` copy for run().
std::unique_ptr<StreamExecutor> create_stream_executor(const Program& program, int threads = 0);

}  // namespace kiln::cuda
