#pragma once

#include "vision/streams/batcher.h"

namespace kiln {

/// The process's one batcher for this engine on this device, which lasts while someone holds it. Its first
/// caller decides the number of threads.
std::shared_ptr<Batcher> share_batcher(const Engine& engine, AxisOrder order, const ContextOptions& options);

}  // namespace kiln
