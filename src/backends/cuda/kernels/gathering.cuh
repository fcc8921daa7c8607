// Gathers and scatters whose indices choose a position along Config::kDepth axes of the data. The indices of
// one position are Config::kIndexStride apart.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// One of the indices that start at `offset`, counted from the start of its axis. It may be out of range.
template <class Config, class Indices>
KILN_INLINE int64_t read_index(const Indices& indices, Index offset, int which, Index size, int batch) {
  constexpr Extent kIndexStride = Config::kIndexStride;
  const int64_t index = indices[offset + which * kIndexStride.at(batch)];
  return index < 0 ? index + size : index;
}

/// Both inputs are laid over the output's shape, and stand still along the axes that they lack.
template <class Config>
KILN_INLINE void gather(const Arguments& arguments) {
  for_each_output<Config>(arguments, [&](const auto& position) {
    constexpr auto kSizes = Config::kChosenSizes;
    constexpr auto kStrides = Config::kChosenStrides;
    const Tensor<Config::kData> data(arguments.inputs[0], arguments.batch);
    const Tensor<Config::kIndices> indices(arguments.inputs[1], arguments.batch);
    Index offset = data.offset(position);
#pragma unroll
    for (int i = 0; i < Config::kDepth; ++i) {
      const Index size = kSizes[i].at(arguments.batch);
      const int64_t index = read_index<Config>(indices, indices.offset(position), i, size, arguments.batch);
      offset +=
          Index(math::min(math::max(index, int64_t()), int64_t(size - 1))) * kStrides[i].at(arguments.batch);
    }
    return data.template load<typename Config::Value, Config::kWalk.lanes>(offset);
  });
}

/// The positions that indices can choose are numbered, and dealt out to Config::kOwners threads for each
/// position of the other axes. A thread copies its elements, then reads the whole list of indices and applies
/// the updates that are its own. So they come in order, and threads need not wait for each other.
///
/// kIndices and kUpdates step along the data's other axes, as far as kReach; kListedIndices and
/// kListedUpdates step along kList.
template <class Config>
KILN_INLINE void scatter(const Arguments& arguments) {
  using Value = typename Config::Value;
  constexpr auto kWalk = Config::kWalk;
  constexpr auto kList = Config::kList;
  constexpr auto kSizes = Config::kChosenSizes;
  constexpr auto kReach = Config::kReach;
  constexpr int kFirst = Config::kFirstAxis;
  const int batch = arguments.batch;
  begin_kernel();
  const Index step = Index(blockIdx.x) * Config::kThreads + threadIdx.x;
  if (step >= kWalk.length(batch)) return;
  auto position = kWalk.position(step, batch);
  const Index owner = position[kFirst];

  const Tensor<Config::kOutput> output(arguments.output, batch);
  const Tensor<Config::kData> data(arguments.inputs[0], batch);
  const Tensor<Config::kIndices> indices(arguments.inputs[1], batch);
  const Tensor<Config::kUpdates> updates(arguments.inputs[2], batch);
  const Tensor<Config::kListedIndices> listed_indices(arguments.inputs[1], batch);
  const Tensor<Config::kListedUpdates> listed_updates(arguments.inputs[2], batch);

  Index choices = 1;
#pragma unroll
  for (int i = 0; i < Config::kDepth; ++i) choices *= kSizes[i].at(batch);
  for (Index choice = owner; choice < choices; choice += Config::kOwners) {
    Index digits = choice;
#pragma unroll
    for (int i = Config::kDepth - 1; i >= 0; --i)
      position[kFirst + i] = take_digit(digits, kSizes[i].at(batch));
    output.store(output.offset(position), data.template load<Value, 1>(data.offset(position)));
  }

#pragma unroll
  for (int axis = 0; axis < Config::kRank; ++axis) {
    const bool is_chosen = axis >= kFirst && axis < kFirst + Config::kDepth;
    if (!is_chosen && position[axis] >= kReach[axis].at(batch)) return;
  }
  const Index first_index = indices.offset(position);
  const Index first_update = updates.offset(position);
  for (Index entry = 0; entry < kList.length(batch); ++entry) {
    const auto listed = kList.position(entry, batch);
    Index choice = 0;
    bool is_in_range = true;
#pragma unroll
    for (int i = 0; i < Config::kDepth; ++i) {
      const Index size = kSizes[i].at(batch);
      const int64_t index =
          read_index<Config>(indices, first_index + listed_indices.offset(listed), i, size, batch);
      is_in_range = is_in_range && index >= 0 && index < size;
      position[kFirst + i] = is_in_range ? Index(index) : 0;
      choice = choice * size + position[kFirst + i];
    }
    if (!is_in_range || choice % Config::kOwners != owner) continue;
    const Index offset = output.offset(position);
    const Value update = convert<Value>(updates[first_update + listed_updates.offset(listed)]);
    output.store(offset, splat<1>(Config::updated(convert<Value>(output[offset]), update)));
  }
}

}  // namespace kiln::cuda
