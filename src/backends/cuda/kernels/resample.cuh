// Resize and Pad. Along each axis, tables give the input positions that make an output position and their
// factors. A position of -1 stands for Config::fill().
#pragma once

#include "tensor.cuh"

namespace kiln::cuda {

struct AxisTable {
  /// Entries for each output position; none if the axis stays as it is.
  int taps;
  Index start;
};

template <class Config>
KILN_INLINE void resample(const Arguments& arguments) {
  using Value = typename Config::Value;
  constexpr int kLanes = Config::kWalk.lanes;
  const auto* sources = static_cast<const int32_t*>(arguments.tables[kSourceTable]);
  const auto* factors = static_cast<const float*>(arguments.tables[kFactorTable]);

  for_each_output<Config>(arguments, [&](const auto& position) {
    constexpr auto kTables = Config::kTables;
    const Tensor<Config::kInput> input(arguments.inputs[0], arguments.batch);
    Array<Value, kLanes> sum = {};
#pragma unroll(Config::kTaps <= 16 ? Config::kTaps : 1)
    for (int tap = 0; tap < Config::kTaps; ++tap) {
      auto source = position;
      float factor = 1;
      bool inside = true;
      Index digits = tap;
#pragma unroll
      for (int axis = 0; axis < Config::kRank; ++axis) {
        const AxisTable table = kTables[axis];
        if (table.taps == 0) continue;
        const Index entry = table.start + position[axis] * table.taps + take_digit(digits, table.taps);
        source[axis] = __ldg(sources + entry);
        inside = inside && source[axis] >= 0;
        if (table.taps > 1) factor *= __ldg(factors + entry);
      }
      const auto values =
          inside ? input.template load<Value, kLanes>(input.offset(source)) : splat<kLanes>(Config::fill());
      if constexpr (Config::kTaps == 1) {
        sum = values;
      } else {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) sum[lane] += factor * values[lane];
      }
    }
    return sum;
  });
}

}  // namespace kiln::cuda
