// The half of a loaded plan that never changes: its kernels and weights, on a GPU.
#pragma once

#include "backends/backend.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/kernel.h"

namespace kiln::cuda {

struct LoadedKernel : Kernel {
  FunctionHandle function = nullptr;
  /// Those of the earlier parts of a chain, then its own.
  std::array<std::vector<std::byte*>, kMaxParts> tables;
};

class CudaProgram final : public Program {
 public:
  /// `kernels` has one for each step, and `code` the machine code of each for `architecture`.
  CudaProgram(int ordinal, int architecture, const Plan& plan, std::vector<Kernel> kernels,
              const MachineCode& code);

  std::unique_ptr<Executor> create_executor(int threads) const override;

  const Gpu& gpu() const { return gpu_; }
  const Plan& plan() const { return plan_; }
  const LoadedKernel& kernel(size_t step) const { return kernels_[step]; }
  /// By buffer; null for those that are no constants.
  const std::vector<std::byte*>& constants() const { return constants_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

 private:
  void load_kernel(Kernel kernel, int architecture, const MachineCode& code);

  Gpu gpu_;
  const Plan& plan_;
  std::map<std::string, Owned<ModuleHandle>> modules_;
  std::vector<LoadedKernel> kernels_;
  Owned<std::byte*> memory_;
  std::vector<std::byte*> constants_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace kiln::cuda
