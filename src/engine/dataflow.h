// Which steps of a plan feed which. Views and concatenations are no steps, so this goes by memory.
#pragma once

#include "backends/plan.h"

namespace kiln {

/// Positions in Plan::steps and Plan::inputs, ascending.
struct StepSources {
  std::vector<size_t> steps;
  std::vector<size_t> inputs;
};

/// For each step, those that wrote what it reads at any batch. A reader of a reshaped or strided part of a
/// concatenation may be given more of them than it touches.
std::vector<StepSources> trace_dataflow(const Plan& plan);

}  // namespace kiln
