// Nearest upsampling by whole factors: what is read once is stored to all its places.
#pragma once

#include "tensor.cuh"

namespace kiln::cuda {

/// Stores channels of the small image's pixel (y, x).
template <class Config, class Value, int kLanes>
KILN_INLINE void store_repeated(const auto& output, Index sample, Index channel, Index y, Index x,
                                const Array<Value, kLanes>& values, Index count = kLanes) {
#pragma unroll
  for (int i = 0; i < Config::kRowRepeats; ++i) {
#pragma unroll
    for (int j = 0; j < Config::kColumnRepeats; ++j) {
      output.store(
          output.offset(sample, channel, 0, y * Config::kRowRepeats + i, x * Config::kColumnRepeats + j),
          values, count);
    }
  }
}

/// Config::kWalk is over the input.
template <class Config>
KILN_INLINE void upsample(const Arguments& arguments) {
  constexpr auto kWalk = Config::kWalk;
  begin_kernel();
  const Index step = Index(blockIdx.x) * Config::kThreads + threadIdx.x;
  if (step >= kWalk.length(arguments.batch)) return;
  const auto at = kWalk.position(step, arguments.batch);
  const Tensor<Config::kInput> input(arguments.inputs[0], arguments.batch);
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
  store_repeated<Config>(output, at[kSample], at[kChannel], at[kHeight], at[kWidth],
                         input.template load<typename Config::Value, kWalk.lanes>(input.offset(at)));
}

}  // namespace kiln::cuda
