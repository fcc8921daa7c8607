// From measurements to the first thing that is wrong, and what would cure it.
#pragma once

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
};

/// Fills in the layers, the outputs and the finding. The tolerances are set already.
void judge(const Evidence& evidence, Verification& result);

}  // namespace kiln
