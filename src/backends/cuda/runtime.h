// Puts a plan on a GPU, and runs it as one CUDA graph for each batch size.
#pragma once

#include "backends/backend.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/kernel.h"

namespace kiln::cuda {

/// `kernels` has one for each step, and `code` the machine code of each for `architecture`.
std::unique_ptr<Program> load_program(int ordinal, int architecture, const Plan& plan,
                                      std::vector<Kernel> kernels, const MachineCode& code);

/// An executor that lets other work on its stream fill its inputs and read its outputs.
class StreamExecutor : public Executor {
 public:
  virtual const Gpu& gpu() const = 0;
  virtual StreamHandle stream() const = 0;
  /// In the device's memory, laid out as Plan::inputs and Plan::outputs say. They never move.
  virtual std::byte* input(size_t index) const = 0;
  virtual std::byte* output(size_t index) const = 0;
  /// Puts one run on the stream, and does not wait. It needs a Gpu::Scope.
  virtual void enqueue(int64_t batch) = 0;
};

/// `program` is from load_program().
std::unique_ptr<StreamExecutor> create_stream_executor(const Program& program);

}  // namespace kiln::cuda
