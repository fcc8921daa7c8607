#include "backends/cuda/tactics/quantized_filters.h"

namespace kiln::cuda {
namespace {

/// Whether f(a * x) = a * f(x) for any positive a.
bool is_homogeneous(const Activation& activation) {
  return activation.is_identity() || activation.function == UnaryFunction::kRelu ||
         activation.function == UnaryFunction::kLeakyRelu;
}

}  // namespace

bool works_in_steps(const Step& step) {
  const Epilogue& epilogue = step.op.as<Conv>()->epilogue;
  const Quantization output = step.outputs[0].quantization;
  return step.inputs[Conv::kWeights].filters && output && output.zero_point == 0 &&
         is_homogeneous(epilogue.activation) && is_homogeneous(epilogue.after_skip);
}

bool has_exact_sums(const Step& step) {
  // More products of 255 by 128 than this could overflow.
  constexpr int64_t kMostTerms = 1 << 16;
  const Tensor& weights = step.inputs[Conv::kWeights].constant;
  return weights.size() / weights.shape()[0] <= kMostTerms;
}

QuantizedFilters::QuantizedFilters(const Step& step)
    : weights_(step.inputs[Conv::kWeights]),
      input_(step.inputs[Conv::kData].quantization),
      biases_(to_vector<float>(step.inputs[Conv::kBias].constant)),
      size_(weights_.constant.shape()[0]),
      filter_size_(weights_.constant.size() / size_),
      taps_(filter_size_ / weights_.constant.shape()[1]),
      passes_(passes_of(step)),
      unit_(works_in_steps(step) ? step.outputs[0].quantization.scale : 1) {}

Tensor QuantizedFilters::terms(DataType type) const {
  const Shape& shape = weights_.constant.shape();
  const bool as_halves = type == DataType::kFloat16;
  if (!as_halves && passes_ == 1) return weights_.constant;
  Tensor parts = as_halves ? Tensor(type, shape) : Tensor(type, {shape[0], shape[1], 2, taps_});
  for (int64_t i = 0; i < weights_.constant.size(); ++i) {
    const int64_t filter = i / filter_size_;
    const int weight = sign(filter) * (stored(filter)[i % filter_size_] - zero_point(filter));
    if (as_halves) {
      parts.values<Float16>()[i] = to_float16(static_cast<float>(weight));
    } else {
      int8_t* first = &parts.values<int8_t>()[i / taps_ * 2 * taps_ + i % taps_];
      first[0] = static_cast<int8_t>(weight / 2);
      first[taps_] = static_cast<int8_t>(weight - weight / 2);
    }
  }
  return parts;
}

Tensor QuantizedFilters::scales(int64_t padded_size) const {
  Tensor table(DataType::kFloat32, {padded_size});
  for (int64_t filter = 0; filter < size_; ++filter)
    table.values<float>()[filter] = static_cast<float>(sign(filter) * product_scale(filter));
  return table;
}

Ints QuantizedFilters::excess_by_tap(int64_t filter) const {
  Ints excess(taps_);
  for (int64_t i = 0; i < filter_size_ && input_.zero_point != 0; ++i)
    excess[i % taps_] += int64_t{input_.zero_point} * (stored(filter)[i] - zero_point(filter));
  return excess;
}

float QuantizedFilters::bias(int64_t filter, int64_t excess) const {
  return static_cast<float>(biases_[filter] / unit_ - product_scale(filter) * static_cast<double>(excess));
}

int QuantizedFilters::zero_point(int64_t filter) const {
  return weights_.filters.zero_points ? weights_.filters.zero_points.values<int32_t>()[filter] : 0;
}

std::span<const int8_t> QuantizedFilters::stored(int64_t filter) const {
  return weights_.constant.values<int8_t>().subspan(filter * filter_size_, filter_size_);
}

double QuantizedFilters::product_scale(int64_t filter) const {
  return double{input_.scale} * weights_.filters.scales.values<float>()[filter] / unit_;
}

}  // namespace kiln::cuda
