// The arithmetic of a convolution with INT8 weights on tensor cores: the integers that they multiply by, and
// the scale and bias that make a real number of each filter's sum.
#pragma once

#include "backends/cuda/tactics/conv_problem.h"

namespace kiln::cuda {

/// INT8 weights less their zero point need nine bits, and so two passes over the input.
inline int64_t passes_of(const Step& step) { return step.inputs[Conv::kWeights].filters.zero_points ? 2 : 1; }

/// Whether the scales and biases are divided by the output's scale, which saves the epilogue a step.
bool works_in_steps(const Step& step);

/// Whether the sums of a convolution with INT8 weights are sure to fit in 32 bits.
bool has_exact_sums(const Step& step);

class QuantizedFilters {
 public:
  /// The step outlives this.
  explicit QuantizedFilters(const Step& step);

  int64_t size() const { return size_; }
  /// In FP16, with the weights' shape. In INT8, [filter, channel, pass, tap] if there are two passes.
  Tensor terms(DataType type) const;
  /// Followed by zeros up to `padded_size`.
  Tensor scales(int64_t padded_size) const;
  /// For each tap, what the input's zero point adds to a filter's sum of stored integers.
  Ints excess_by_tap(int64_t filter) const;
  /// For a sum that has this excess.
  float bias(int64_t filter, int64_t excess) const;

 private:
  int zero_point(int64_t filter) const;
  std::span<const int8_t> stored(int64_t filter) const;
  /// Two INT8 numbers add up to anything from -256 to 254, so a filter that could reach 255 is negated.
  int sign(int64_t filter) const { return zero_point(filter) == INT8_MIN ? -1 : 1; }
  /// What one product of integers is worth.
  double product_scale(int64_t filter) const;

  const Operand& weights_;
  Quantization input_;
  std::vector<float> biases_;
  int64_t size_;
  int64_t filter_size_;
  int64_t taps_;
  int64_t passes_;
  /// What 1 stands for in the epilogue.
  double unit_;
};

}  // namespace kiln::cuda
