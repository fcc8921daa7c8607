#include "backends/plan.h"

namespace kiln {

TensorTypes Step::input_types(int64_t batch) const {
  TensorTypes types;
  for (const Operand& input : inputs)
    types.push_back({compute_type(input.type), at_batch(input.shape, batch)});
  return types;
}

}  // namespace kiln
