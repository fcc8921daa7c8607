// What the reference code can say of a chain, whose links are never in memory.
#pragma once

#include "backends/plan.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "quant/difference.h"

namespace kiln {

/// Moves the nodes of each chain's earlier parts to just before that of its last, which is when they run.
void gather_chains(Graph& graph, const Plan& plan);

/// `exact` in an operand's type, but with INT8 as the real numbers.
Tensor as_stored(const Tensor& exact, const Layout& operand);

/// How far a right kernel's result may be from `expected`, which comes of links that were stored. It may
/// round an INT8 link the other way where that is nearly a tie, and need not round one to FP16 at all.
Difference leeway_of_links(const Step& chain, std::span<const Tensor> inputs, const Tensor& expected,
                           ThreadPool& pool);

}  // namespace kiln
