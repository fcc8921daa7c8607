#include "backends/plan.h"

namespace kiln {

Tensor Operand::real_constant() const {
  if (!filters) return constant;
  Tensor reals(DataType::kFloat32, constant.shape());
  const int8_t* from = constant.values<int8_t>().data();
  float* to = reals.values<float>().data();
  const int64_t filter_size = constant.size() / filters.scales.size();
  for (int64_t filter = 0; filter < filters.scales.size(); ++filter) {
    const Quantization grid = {filters.scales.values<float>()[filter],
                               filters.zero_points ? filters.zero_points.values<int32_t>()[filter] : 0};
    for (int64_t i = 0; i < filter_size; ++i) *to++ = grid.real(*from++);
  }
  return reals;
}

bool Step::is_quantized() const {
  const auto is = [](const Operand& operand) { return static_cast<bool>(operand.quantization); };
  return std::ranges::any_of(inputs, is) || std::ranges::any_of(outputs, is);
}

TensorTypes Step::input_types(int64_t batch) const {
  TensorTypes types;
  for (const Operand& input : inputs) {
    const bool is_real = input.holds_reals() || input.filters;
    types.push_back({is_real ? DataType::kFloat32 : input.type, at_batch(input.shape, batch)});
  }
  return types;
}

}  // namespace kiln
