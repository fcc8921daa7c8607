// Checks the memory that a caller hands to Context::enqueue(), since a kernel that faults ends all GPU work
// of the process.
#pragma once

#include "backends/cuda/gpu.h"
#include "engine/engine_state.h"

namespace kiln {

/// The tensors have the types and shapes that the engine wants. It needs a Gpu::Scope.
void require_usable_memory(const EngineState& engine, const cuda::Gpu& gpu,
                           std::span<const DeviceTensor> inputs, std::span<const DeviceTensor> outputs,
                           cuda::StreamHandle stream);

}  // namespace kiln
