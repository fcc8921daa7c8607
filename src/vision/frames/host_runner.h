// Pre-processes and picks rows on the CPU, wherever the engine runs.
#pragma once

#include "vision/frames/frame_runner.h"

namespace kiln {

std::unique_ptr<FrameRunner> create_host_runner(const Engine& engine, AxisOrder order,
                                                const ContextOptions& options);

}  // namespace kiln
