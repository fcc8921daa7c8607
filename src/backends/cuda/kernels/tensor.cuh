// Strided tensors whose shapes are constants, but for the batch. A thread handles a few neighbouring
// elements along one axis: its lanes.
#pragma once

#include "quantized.cuh"

namespace kiln::cuda {

struct Extent {
  Index fixed = 0;
  Index per_sample = 0;

  KILN_INLINE constexpr Index at(int batch) const { return fixed + per_sample * batch; }
};

template <int kRank>
using Position = Array<Index, kRank>;

/// The axes of a convolution's or pooling's operands. Fewer spatial axes are made up to three.
enum ImageAxis { kSample, kChannel, kDepth, kHeight, kWidth, kImageRank };

struct WindowAxis {
  Index input;
  Index output;
  Index kernel;
  Index stride;
  Index dilation;
  Index pad_before;
  Index pad_after;

  KILN_INLINE constexpr Index span() const { return (kernel - 1) * dilation + 1; }
  KILN_INLINE constexpr Index position(Index output_index, Index tap) const {
    return output_index * stride + tap * dilation - pad_before;
  }
  KILN_INLINE constexpr bool contains(Index position) const { return position >= 0 && position < input; }
};

/// An order in which to visit a shape.
template <int kRank>
struct Walk {
  /// Along each axis; that of the lanes takes `lanes` elements a step.
  Extent steps[kRank];
  /// Outermost first. The last has the lanes.
  int order[kRank];
  int lanes;

  KILN_INLINE constexpr Index length(int batch) const {
    Index product = 1;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) product *= steps[axis].at(batch);
    return product;
  }

  KILN_INLINE Position<kRank> position(Index step, int batch) const {
    Position<kRank> result;
#pragma unroll
    for (int i = kRank - 1; i > 0; --i) result[order[i]] = take_digit(step, steps[order[i]].at(batch));
    result[order[0]] = step;
    result[order[kRank - 1]] *= lanes;
    return result;
  }
};

template <class T, int kRank>
struct Layout {
  using Element = T;
  Extent strides[kRank];
  int lane_axis;
  /// Whether a thread's lanes are adjacent in memory, and aligned as one vector.
  bool vectors;
};

/// Tells the compiler where a pointer points. An assumption would too, but can make it split vector stores.
KILN_INLINE void* as_global(void* pointer) {
  return __cvta_global_to_generic(__cvta_generic_to_global(pointer));
}

/// If its elements are Quantized, load() and store() convert from and to real numbers.
template <auto kLayout>
class Tensor {
 public:
  using Element = typename decltype(kLayout)::Element;

  static constexpr bool kIsQuantized = kIsSame<Element, Quantized>;

  KILN_INLINE Tensor(const Address& address, int batch)
      : data_(static_cast<Element*>(as_global(address.data))), address_(address), batch_(batch) {}
  KILN_INLINE Tensor(void* table, int batch) : Tensor(Address{table}, batch) {}

  /// The element that stands for 0.
  KILN_INLINE Element zero() const {
    if constexpr (kIsQuantized) return {int8_t(address_.zero_point)};
    return {};
  }

  /// Elements as numbers that are in proportion to the real ones.
  template <int kLanes>
  KILN_INLINE auto unscaled(const Array<Element, kLanes>& stored) const {
    if constexpr (kIsQuantized) {
      return steps_of(stored, address_.zero_point);
    } else {
      return stored;
    }
  }

  KILN_INLINE Index stride(int axis) const {
    constexpr auto kLocal = kLayout;
    return kLocal.strides[axis].at(batch_);
  }
  KILN_INLINE Index lane_stride() const { return stride(kLayout.lane_axis); }

  template <int kRank>
  KILN_INLINE Index offset(const Position<kRank>& position) const {
    Index sum = 0;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) sum += position[axis] * stride(axis);
    return sum;
  }
  KILN_INLINE Index offset(Index sample, Index channel, Index z, Index y, Index x) const {
    return offset(Position<kImageRank>{sample, channel, z, y, x});
  }

  KILN_INLINE Element& operator[](Index offset) const { return data_[offset]; }

  /// Lanes from `count` on are zero. In a layout of vectors, all lanes exist or none does.
  template <class Value, int kLanes>
  KILN_INLINE Array<Value, kLanes> load(Index offset, Index count = kLanes) const {
    Array<Element, kLanes> stored = splat<kLanes>(zero());
    if constexpr (kLayout.vectors && kIsQuantized && kLanes % 4 == 0) {
      // In whole words: bytes that come through a branch are taken apart and put together again.
      Block<kLanes> block;
#pragma unroll
      for (uint32_t& word : block.words) word = uint8_t(zero().stored) * 0x01010101U;
      if (count > 0) block = *reinterpret_cast<const Block<kLanes>*>(data_ + offset);
      memcpy(&stored, &block, kLanes);
    } else if constexpr (kLayout.vectors) {
      if (count > 0) stored = load_vector<kLanes>(data_ + offset);
    } else {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) stored[i] = data_[offset + i * lane_stride()];
      }
    }
    if constexpr (kIsQuantized && !kIsSame<Value, Element>) {
      return convert<Value>(dequantize(stored, address_));
    } else {
      return convert<Value>(stored);
    }
  }

  template <class Value, int kLanes>
  KILN_INLINE void store(Index offset, const Array<Value, kLanes>& values, Index count = kLanes) const {
    Array<Element, kLanes> stored;
    if constexpr (kIsQuantized && !kIsSame<Value, Element>) {
      stored = quantize(convert<float>(values), address_);
    } else {
      stored = convert<Element>(values);
    }
    if constexpr (kLayout.vectors) {
      if (count > 0) store_vector(data_ + offset, stored);
    } else {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) data_[offset + i * lane_stride()] = stored[i];
      }
    }
  }

 private:
  Element* data_;
  Address address_;
  int batch_;
};

/// A kernel with one thread for each step of Config::kWalk. It stores compute(position) in the output.
template <class Config, class Compute>
KILN_INLINE void for_each_output(const Arguments& arguments, const Compute& compute) {
  constexpr auto kWalk = Config::kWalk;
  begin_kernel();
  const Index step = Index(blockIdx.x) * Config::kThreads + threadIdx.x;
  if (step >= kWalk.length(arguments.batch)) return;
  const auto position = kWalk.position(step, arguments.batch);
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
  output.store(output.offset(position), compute(position));
}

}  // namespace kiln::cuda
