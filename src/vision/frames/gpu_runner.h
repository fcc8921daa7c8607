// Pre-processes, runs the engine and picks rows on a GPU, with one wait for a batch.
#pragma once

#include "engine/engine_state.h"
#include "vision/frames/frame_runner.h"

namespace kiln {

/// `network` is the engine on a GPU, and `kernels` is cuda::compile_frame_kernels() for that. No output is
/// counted, and each is contiguous for each sample.
std::unique_ptr<FrameRunner> create_gpu_runner(const Engine& engine,
                                               std::shared_ptr<const LoadedNetwork> network,
                                               const std::string& kernels, AxisOrder order, int threads);

}  // namespace kiln
