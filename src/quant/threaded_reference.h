// The reference code's results, soon enough for whole networks.
#pragma once

#include "base/thread_pool.h"
#include "graph/op.h"

namespace kiln {

/// Gives the same bits as Op::evaluate(), and shares no code with any kernel.
std::vector<Tensor> evaluate_threaded(const Op& op, Inputs inputs, ThreadPool& pool);

}  // namespace kiln
