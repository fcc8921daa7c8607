// From measurements to the first thing that is wrong, and what would cure it.
#pragma once

#include "quant/data_loss.h"
#include "quant/layer_checker.h"

namespace kiln {

struct Evidence {
  /// What ran, and was measured.
  const PlannedNetwork& ran;
  /// Whose FP16 tensors must stay in range: the same, or the GPU's plan that a CPU stood in for.
  const PlannedNetwork& deployed;
  const Reference& reference;
  const Measurements& measurements;
  /// Whether the reference is a model with other contents than the engine's recipe names.
  bool is_another_model = false;
  /// Whether the inputs are the user's, and not made up.
  bool has_real_inputs = false;
  /// Whether the build chose the INT8 layers, so that another build can choose otherwise.
  bool is_calibrated = false;
  /// Null without a data set.
  const DataLoss* loss = nullptr;
  /// Whether the tolerance is the caller's, and so holds without exceptions.
  bool is_strict = false;
};

/// Whether the graph rounds activations to INT8.
bool has_roundings(const Graph& graph);

/// Fills in the layers, the outputs, the costly layers and the finding. The tolerances are set already.
void judge(const Evidence& evidence, Verification& result);

}  // namespace kiln
