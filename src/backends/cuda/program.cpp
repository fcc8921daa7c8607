#include "backends/cuda/program.h"

#include "backends/cuda/compiler.h"
#include "backends/cuda/memory_map.h"
#include "backends/cuda/runtime.h"

namespace kiln::cuda {

CudaProgram::CudaProgram(int ordinal, int architecture, const Plan& plan, std::vector<Kernel> kernels,
                         const MachineCode& code)
    : gpu_(ordinal), plan_(plan) {
  const WeightMap weights(plan, kernels);
  const Gpu::Scope scope(gpu_);
  for (Kernel& kernel : kernels) load_kernel(std::move(kernel), architecture, code);

  memory_ = gpu_.allocate(weights.bytes, "the weights");
  const Owned<StreamHandle> stream = gpu_.create_stream();
  const auto upload = [&](const std::vector<WeightMap::Entry>& entries) {
    std::vector<std::byte*> addresses;
    for (const auto& [contents, offset] : entries) {
      addresses.push_back(contents ? memory_.get() + offset : nullptr);
      if (contents) driver().upload(addresses.back(), contents.data(), contents.byte_size(), stream.get());
    }
    return addresses;
  };
  constants_ = upload(weights.constants);
  for (size_t step = 0; step < kernels_.size(); ++step)
    std::ranges::transform(weights.tables[step], kernels_[step].tables.begin(), upload);
  driver().stream_wait(stream.get());
}

std::unique_ptr<Executor> CudaProgram::create_executor(int threads) const {
  return create_stream_executor(*this, threads);
}

void CudaProgram::load_kernel(Kernel kernel, int architecture, const MachineCode& code) {
  const std::string key = code_key(kernel, architecture);
  Owned<ModuleHandle>& module = modules_[key];
  if (!module) module = gpu_.load_module(code.at(key));
  LoadedKernel& loaded = kernels_.emplace_back(LoadedKernel{std::move(kernel)});
  driver().module_function(&loaded.function, module.get(), loaded.entry.c_str());
  if (loaded.shared_bytes > 0)
    driver().function_set(loaded.function, FunctionAttribute::kMaxDynamicSharedBytes, loaded.shared_bytes);
  workspace_bytes_ = std::max(workspace_bytes_, loaded.workspace_bytes);
}

}  // namespace kiln::cuda
