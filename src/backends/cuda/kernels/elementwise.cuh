// Unary, Binary, Where, Cast, copies and chains of them: Config::compute on the elements at one position of
// each input.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

template <auto... kLayouts>
struct InputLayouts {
  static constexpr int kCount = sizeof...(kLayouts);

  template <class Value, int kLanes, int kRank>
  static KILN_INLINE auto load(const Array<Address, kCount>& addresses, int batch,
                               const Position<kRank>& position) {
    const auto read = [&](const auto& input) {
      return input.template load<Value, kLanes>(input.offset(position));
    };
    int next = 0;
    return Array<Array<Value, kLanes>, kCount>{read(Tensor<kLayouts>(addresses[next++], batch))...};
  }
};

template <class Config, int kLanes>
KILN_INLINE auto compute_lanes(const auto& arguments, const auto& position) {
  using Value = typename Config::Value;
  using Inputs = typename Config::Inputs;
  const auto inputs =
      Inputs::template load<Value, kLanes>(Config::inputs(arguments), arguments.batch, position);
  Array<Value, kLanes> results;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    Value operands[Inputs::kCount];
#pragma unroll
    for (int i = 0; i < Inputs::kCount; ++i) operands[i] = inputs[i][lane];
    results[lane] = Config::compute(operands);
  }
  return results;
}

template <class Config>
KILN_INLINE void elementwise(const auto& arguments) {
  for_each_output<Config>(arguments, [&](const auto& position) {
    return compute_lanes<Config, Config::kWalk.lanes>(arguments, position);
  });
}

}  // namespace kiln::cuda
