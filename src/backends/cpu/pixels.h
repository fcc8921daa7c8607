// How kernels for images see their operands.
#pragma once

#include <algorithm>
#include <functional>

#include "backends/cpu/kernel.h"

namespace kiln::cpu {

/// A channels-last operand, as all pixels of all samples by channels.
class Pixels {
 public:
  explicit Pixels(const Layout& operand) : operand_(operand), pitch_(operand.pixel_pitch().value_or(0)) {}

  Destination in(const Run& run) const { return {run.address(operand_), pitch_}; }
  int64_t samples(const Run& run) const { return operand_.shape[0].at(run.batch); }

 private:
  const Layout& operand_;
  int64_t pitch_;
};

/// Whether only the first axis of the step's first input and of its output may depend on the batch.
inline bool has_fixed_samples(const Step& step) {
  const auto is_fixed = [](const Layout& operand) {
    return std::all_of(operand.shape.begin() + 1, operand.shape.end(), std::mem_fn(&Extent::is_fixed));
  };
  return is_fixed(step.inputs[0]) && is_fixed(step.outputs[0]) && element_count(step.input_shape(0)) > 0;
}

}  // namespace kiln::cpu
