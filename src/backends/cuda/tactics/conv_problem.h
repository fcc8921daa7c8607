#pragma once

#include "backends/plan.h"
#include "graph/ops/convolution.h"

namespace kiln::cuda {

/// The sizes of a step that is a Conv or a ConvTranspose.
struct ConvProblem {
  Geometry geometry;
  int64_t groups = 1;
  int64_t inputs = 0;
  int64_t outputs = 0;
  Extent samples;
  /// Of the output, over all samples.
  Extent pixels;
  Epilogue epilogue;
  bool has_skip = false;

  explicit ConvProblem(const Step& step) {
    const Extents& output = step.outputs[0].shape;
    const auto read = [&](const auto& op) {
      geometry = op.geometry(step.input_shape(0), step.input_shape(1));
      groups = op.group;
    };
    if (const auto* conv = step.op.as<Conv>()) {
      read(*conv);
      epilogue = conv->epilogue;
    } else {
      read(*step.op.as<ConvTranspose>());
    }
    inputs = step.inputs[0].shape[1].fixed;
    outputs = output[1].fixed;
    samples = output[0];
    pixels = samples * product(Extents(output.begin() + 2, output.end()));
    has_skip = step.inputs.size() > Conv::kSkip;
  }

  int64_t group_inputs() const { return inputs / groups; }
  int64_t group_outputs() const { return outputs / groups; }
};

/// Whether a step is a Conv over two axes whose weights and bias are known at load.
inline bool is_packable_conv(const Step& step) {
  return step.op.as<Conv>() != nullptr && step.outputs[0].rank() == 4 &&
         step.inputs[Conv::kWeights].constant && step.inputs[Conv::kBias].constant;
}

/// The bias in FP32, followed by zeros up to `size`.
inline Tensor padded_bias(const Tensor& bias, int64_t size) {
  std::vector<float> values = to_vector<float>(bias);
  values.resize(size);
  return make_tensor({size}, values);
}

}  // namespace kiln::cuda
