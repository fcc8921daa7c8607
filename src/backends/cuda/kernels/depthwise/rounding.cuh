// From the sums of tensor cores to FP16 or INT8: scale, bias, activation and rounding. Beside a depthwise
// filter's few products this is most of the work, so it is counted in single instructions.
#pragma once

#include "math.cuh"
#include "tensor.cuh"
#include "warp_matrix.cuh"

namespace kiln::cuda {

KILN_INLINE int lane_index() { return threadIdx.x % kWarpSize; }

/// The `index`th vector of a table.
template <int kSize, class T>
KILN_INLINE Array<T, kSize> table_vector(void* table, int index) {
  return load_vector<kSize>(static_cast<const T*>(as_global(table)) + index * kSize);
}

/// The sums of 16 pixels and 4 * kLanes channels. The filters are packed in an order that makes a thread's
/// channels neighbours; it has them for an upper and a lower pixel.
template <class Sum, int kLanes>
using PixelSums = Array<Array<Sum, 4>, kLanes / 2>;

/// What a thread needs to finish its kLanes channels of one of a block's convolutions.
template <class Part, int kLanes>
class Rounding {
 public:
  using Term = typename Part::Term;
  using Sums = PixelSums<typename Part::Sum, kLanes>;
  using Values = Array<float, kLanes>;
  using Stored = Words<kLanes * sizeof(Term) / 4>;

  /// For the `run`th 4 * kLanes channels.
  KILN_INLINE void load(const Operands& operands, int run) {
    biases_ = table_vector<kLanes, float>(operands.tables[kBiasTable], 4 * run + lane_index() % 4);
    if constexpr (kIsQuantized)
      scales_ = table_vector<kLanes, float>(operands.tables[kScaleTable], 4 * run + lane_index() % 4);
  }

  KILN_INLINE Sums first_sums() const {
    Sums sums = {};
    if constexpr (!kIsQuantized) {
#pragma unroll
      for (int i = 0; i < 2 * kLanes; ++i) sums[i / 4][i % 4] = biases_[i / 4 * 2 + i % 2];
    }
    return sums;
  }

  /// With their biases, before the activation.
  KILN_INLINE Values values(const Sums& sums, int pixel) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const float sum = sums[i / 2][2 * pixel + i % 2];
      values[i] = kIsQuantized ? sum * scales_[i] + biases_[i] : sum;
    }
    return values;
  }

  /// Once between load() and stored(). A multiply-add can clamp to [0, 1] for nothing, so an INT8 result
  /// whose activation is a clamp is computed as a fraction of its range.
  KILN_INLINE void aim_at(const Address& output) {
    output_ = output;
    if constexpr (kIsQuantized && Part::kClamps) {
      lowest_step_ = fmaxf(Part::lowest() * output.inverse_scale + output.zero_point, -128);
      steps_ = fminf(Part::highest() * output.inverse_scale + output.zero_point, 127) - lowest_step_;
      const float factor = __fdividef(output.inverse_scale, steps_);
      const float offset = __fdividef(output.zero_point - lowest_step_, steps_);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        scales_[i] *= factor;
        biases_[i] = biases_[i] * factor + offset;
      }
    }
  }

  KILN_INLINE Stored stored(const Sums& sums, int pixel) const {
    Values results = values(sums, pixel);
    if constexpr (kIsQuantized && Part::kClamps) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) results[i] = __saturatef(results[i]) * steps_ + lowest_step_;
      return as_words(saturate(results));
    } else if constexpr (Part::kClamps && KILN_ARCHITECTURE >= 800) {
      return clamp_pairs(as_words(convert<Half>(results)));
    } else {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) results[i] = Part::activation(results[i]);
      if constexpr (kIsQuantized) return as_words(quantize(results, output_));
      if constexpr (!kIsQuantized) return as_words(convert<Half>(results));
    }
  }

 private:
  static constexpr bool kIsQuantized = kIsSame<Term, Quantized>;

  static KILN_INLINE Stored as_words(const Array<Term, kLanes>& terms) {
    Stored words;
    memcpy(&words, &terms, sizeof(words));
    return words;
  }

  /// Rounding keeps the order of numbers, so it may come first.
  static KILN_INLINE Stored clamp_pairs(Stored pairs) {
    const uint32_t lowest = convert<Half>(Part::lowest()).bits * 0x10001U;
    const uint32_t highest = convert<Half>(Part::highest()).bits * 0x10001U;
#pragma unroll
    for (uint32_t& pair : pairs.items) {
      if (Part::lowest() > -math::infinity()) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(lowest));
      if (Part::highest() < math::infinity()) asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(highest));
    }
    return pairs;
  }

  Values biases_;
  Values scales_;
  Address output_;
  float lowest_step_;
  float steps_;
};

}  // namespace kiln::cuda
