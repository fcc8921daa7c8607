// Both inputs are laid over the output's shape: the data stands still along the indices' axes, and the
// indices along all others.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

template <class Config>
KILN_INLINE void gather(const Arguments& arguments) {
  constexpr Extent kSize = Config::kAxisSize;
  constexpr Extent kStride = Config::kAxisStride;
  for_each_output<Config>(arguments, [&](const auto& position) {
    const Tensor<Config::kData> data(arguments.inputs[0], arguments.batch);
    const Tensor<Config::kIndices> indices(arguments.inputs[1], arguments.batch);
    const int64_t size = kSize.at(arguments.batch);
    const int64_t index = indices[indices.offset(position)];
    const Index clamped = math::min(math::max(index < 0 ? index + size : index, int64_t()), size - 1);
    return data.template load<typename Config::Value, Config::kWalk.lanes>(
        data.offset(position) + clamped * kStride.at(arguments.batch));
  });
}

}  // namespace kiln::cuda
