#include "backends/cpu/conv_layer.h"

namespace kiln::cpu {
namespace {

ConvLayer describe(const Step& step) {
  const Conv& op = *step.op.as<Conv>();
  const Shape input = step.input_shape(Conv::kData);
  const Shape weights = step.input_shape(Conv::kWeights);
  return {step, op, op.geometry(input, weights), input[0], weights[1], weights[0] / op.group};
}

}  // namespace

std::optional<ConvLayer> ConvLayer::of(const Step& step) {
  if (step.op.as<Conv>() == nullptr || step.inputs.size() <= Conv::kBias) return std::nullopt;
  if (!step.inputs[Conv::kWeights].constant || !step.inputs[Conv::kBias].constant) return std::nullopt;
  if (!has_fixed_samples(step)) return std::nullopt;
  return describe(step);
}

Offer ConvLayer::offer(double cycles, Need input) const {
  Offer result = {cycles / kCyclesPerMicrosecond, {input, kPacked, kPacked}, kChannelsLastFloats};
  if (step.inputs.size() > Conv::kSkip) result.inputs.push_back(kChannelsLastFloats);
  return result;
}

Tensor ConvLayer::weights() const {
  return step.inputs[Conv::kWeights].constant.converted(DataType::kFloat32);
}
Tensor ConvLayer::bias() const { return step.inputs[Conv::kBias].constant.converted(DataType::kFloat32); }

ConvKernel::ConvKernel(const Step& step)
    : layer_(describe(step)), input_(step.inputs[Conv::kData]), output_(step.outputs[0]) {
  if (step.inputs.size() > Conv::kSkip) skip_.emplace(step.inputs[Conv::kSkip]);
}

Results ConvKernel::results(const Run& run) const {
  return {output_.in(run), &layer_.op.epilogue, skip_ ? skip_->in(run) : Source()};
}

}  // namespace kiln::cpu
