// Cuts a large batch into portions, so that one is computed while the next is copied.
#pragma once

#include <functional>

#include "backends/plan.h"

namespace kiln::cuda {

/// Kernels need each input and output to start on a multiple of this.
constexpr int64_t kPortAlignment = 16;

/// The samples in a portion with which a run from the host's memory should end soonest; the plan's largest
/// batch if it should not be cut. `tiles` gives Kernel::tiles for a step.
int64_t choose_portion(const Plan& plan, int multiprocessors,
                       const std::function<int64_t(size_t step, int64_t batch)>& tiles);

}  // namespace kiln::cuda
