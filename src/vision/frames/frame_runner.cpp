#include "vision/frames/frame_runner.h"

#include "backends/cuda/frame_kernels.h"
#include "base/log.h"
#include "vision/frames/gpu_runner.h"
#include "vision/frames/host_runner.h"
#include "vision/frames/samples.h"

namespace kiln {
namespace {

/// Nothing, and a note with the reason, if this GPU cannot do the work around the engine.
std::optional<std::string> frame_kernels_for(const Engine& engine, const cuda::Target& gpu) {
  const auto decline = [](std::string_view reason) {
    log_note("only the network runs on the GPU; pre-processing and thresholds are on the CPU: {}", reason);
    return std::nullopt;
  };
  const std::vector<OutputDivision> divisions = divide_outputs(engine);
  for (size_t i = 0; i < divisions.size(); ++i) {
    const TensorInfo& output = engine.outputs()[i];
    if (output.counted_axis)
      return decline(fmt::format("the size of the output '{}' depends on the data", output.name));
    if (!divisions[i].is_contiguous())
      return decline(fmt::format("the output '{}' does not have the batch first", output.name));
  }
  try {
    cuda::require_usable_compiler();
    return cuda::compile_frame_kernels(gpu.architecture);
  } catch (const Error& error) {
    if (error.fault() != Fault::kSystem) throw;
    return decline(error.what());
  }
}

}  // namespace

std::unique_ptr<FrameRunner> create_frame_runner(const Engine& engine, AxisOrder order,
                                                 const ContextOptions& options) {
  KILN_CHECK(engine.inputs().size() == 1);
  std::shared_ptr<const LoadedNetwork> network = state_of(engine)->load_on(options.device);
  if (const std::optional<cuda::Target> gpu = network->device.target.gpu) {
    if (const std::optional<std::string> kernels = frame_kernels_for(engine, *gpu))
      return create_gpu_runner(engine, std::move(network), *kernels, order, options.threads);
  }
  return create_host_runner(engine, order, options);
}

}  // namespace kiln
