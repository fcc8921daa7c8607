#include "backends/cpu/int8/conv_layer.h"

#include <cstring>

#include "backends/cpu/int8/panels.h"

namespace kiln::cpu::int8 {
namespace {

/// The most by which two INT8 numbers differ.
constexpr int64_t kWidestStep = 255;

/// The sum of term(weight) over a filter. The compiler makes vectors of the blocks, whose length it knows.
template <class Term>
int64_t sum_over(const int8_t* weights, int64_t count, const Term& term) {
  constexpr int64_t kBlock = 64;
  int64_t total = 0;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    int32_t block = 0;
    for (int64_t i = 0; i < kBlock; ++i) block += term(weights[done + i]);
    total += block;
  }
  for (; done < count; ++done) total += term(weights[done]);
  return total;
}

bool is_leaky(const Activation& activation) {
  return activation.function == UnaryFunction::kLeakyRelu && activation.alpha > 0 && activation.alpha <= 1;
}

bool can_fuse(const Epilogue& epilogue) {
  return (is_leaky(epilogue.activation) || as_bounds(epilogue.activation)) && as_bounds(epilogue.after_skip);
}

/// The real number that a Finish counts in, if it writes `output`.
float unit_of(Quantization output) { return output ? output.scale : 1; }

/// For an epilogue that can be fused.
Finish fuse(const Step& step, const Epilogue& epilogue, Quantization output) {
  const float unit = unit_of(output);
  Finish finish = {.common_scale = 1 / unit,
                   .slope = is_leaky(epilogue.activation) ? epilogue.activation.alpha : 1};
  Bounds bounds = as_bounds(epilogue.activation).value_or(Bounds());
  if (step.inputs.size() > Conv::kSkip) {
    finish.before_skip = {bounds.low / unit, bounds.high / unit};
    finish.skip_scale = unit_of(step.inputs[Conv::kSkip].quantization) / unit;
    bounds = *as_bounds(epilogue.after_skip);
  }
  finish.rounding = output ? Rounding::of(output, bounds) : Rounding{bounds};
  return finish;
}

}  // namespace

void Encoding::fill(int stored, int64_t count, char* y) const {
  if (element_bytes == 2) {
    std::fill_n(reinterpret_cast<int16_t*>(y), count, stored + shift);
  } else {
    std::memset(y, stored + shift, count);
  }
}

std::optional<Int8ConvLayer> Int8ConvLayer::of(const Step& step) {
  const std::optional<ConvLayer> sizes = ConvLayer::of(step);
  if (!sizes || !step.inputs[Conv::kData].quantization || !step.inputs[Conv::kWeights].filters)
    return std::nullopt;
  const Int8ConvLayer layer = {*sizes};
  return layer.sums_fit(kWidestStep, 32) ? std::optional(layer) : std::nullopt;
}

Offer Int8ConvLayer::offer(double cycles, Need::Order input) const {
  const auto results = static_cast<double>(samples * geometry.output_pixels() * all_filters());
  Offer result = {(cycles + results * finishing_cycles()) / kCyclesPerMicrosecond,
                  {{input, DataType::kInt8}, kPacked, kPacked},
                  RealPixels::need(step.outputs[0])};
  if (step.inputs.size() > Conv::kSkip) result.inputs.push_back(RealPixels::need(step.inputs[Conv::kSkip]));
  return result;
}

Encoding Int8ConvLayer::encoding() const {
  // A weight less its zero point has nine bits.
  if (!has_symmetric_weights()) return {};
  const ByteRange range = select_dot_products().byte_range;
  const bool is_up_to_127 = data().is_nonnegative && data().quantization.zero_point >= 0;
  if (range == ByteRange::kSigned || is_up_to_127) return {1};
  return range == ByteRange::kUnsigned ? Encoding{1, -INT8_MIN} : Encoding{};
}

const int8_t* Int8ConvLayer::stored_filter(int64_t filter) const {
  return step.inputs[Conv::kWeights].constant.values<int8_t>().data() + filter * depth();
}

int32_t Int8ConvLayer::filter_zero_point(int64_t filter) const {
  return has_symmetric_weights() ? 0
                                 : step.inputs[Conv::kWeights].filters.zero_points.values<int32_t>()[filter];
}

int64_t Int8ConvLayer::largest_weight() const {
  int64_t largest = 0;
  for (int64_t filter = 0; filter < all_filters(); ++filter) {
    const int64_t zero_point = filter_zero_point(filter);
    largest = std::max({largest, zero_point - INT8_MIN, INT8_MAX - zero_point});
  }
  return largest;
}

bool Int8ConvLayer::sums_fit(int64_t largest_input, int bits) const {
  const int64_t most = ((int64_t{1} << (bits - 1)) - 1) / largest_input;
  if (depth() * largest_weight() <= most) return true;
  for (int64_t filter = 0; filter < all_filters(); ++filter) {
    const int32_t zero_point = filter_zero_point(filter);
    if (sum_over(stored_filter(filter), depth(), [=](int32_t w) { return std::abs(w - zero_point); }) > most)
      return false;
  }
  return true;
}

AlignedArray<int32_t> Int8ConvLayer::offsets(int shift) const {
  AlignedArray<int32_t> result(all_filters() + Panels::kStripWidth);
  const int64_t shifted_zero = data().quantization.zero_point + shift;
  for (int64_t filter = 0; filter < all_filters() && shifted_zero != 0; ++filter) {
    const int64_t sum = sum_over(stored_filter(filter), depth(), [](int32_t w) { return w; });
    result[filter] = static_cast<int32_t>(-shifted_zero * (sum - depth() * filter_zero_point(filter)));
  }
  return result;
}

double finishing_cycles() { return 4.0 / static_cast<double>(select_dot_products().lanes); }

Int8ConvKernel::Int8ConvKernel(const Step& step)
    : layer_{*ConvLayer::of(step)},
      input_(step.inputs[Conv::kData]),
      output_(step.outputs[0]),
      is_fused_(can_fuse(layer_.op.epilogue)),
      scales_(layer_.all_filters()),
      biases_(layer_.all_filters()) {
  if (step.inputs.size() > Conv::kSkip) skip_.emplace(step.inputs[Conv::kSkip]);
  const Epilogue& epilogue = layer_.op.epilogue;
  const Quantization output = step.outputs[0].quantization;
  if (is_fused_) {
    finish_ = fuse(step, epilogue, output);
  } else {
    finish_ =
        as_bounds(epilogue.after_skip) ? fuse(step, {{}, epilogue.after_skip}, output) : fuse(step, {}, {});
  }

  const double unit = is_fused_ ? unit_of(output) : 1;
  const double input_scale = layer_.data().quantization.scale;
  const std::span scales = step.inputs[Conv::kWeights].filters.scales.values<float>();
  const Tensor biases = layer_.bias();
  // With these limits, none of the three terms is more than 2^29.
  finish_.is_bounded = finish_.skip_scale <= 0x1p21F;
  for (int64_t i = 0; i < layer_.all_filters(); ++i) {
    scales_[i] = static_cast<float>(input_scale * scales[i] / unit);
    biases_[i] = static_cast<float>(biases.values<float>()[i] / unit);
    finish_.is_bounded &= std::abs(scales_[i]) <= 0x1p-2F && std::abs(biases_[i]) <= 0x1p29F;
  }
}

void Int8ConvKernel::finish(BlockSize size, Matrix<const int32_t> sums, const Outputs& outputs, int64_t pixel,
                            int64_t filter) const {
  const auto block = [&](BlockSize piece, int64_t row, int64_t column) {
    return SumBlock<int32_t>{piece,
                             sums.from(row, column),
                             &scales_[filter + column],
                             &biases_[filter + column],
                             from(outputs.skip, pixel + row, filter + column),
                             from(outputs.output, pixel + row, filter + column)};
  };
  if (is_fused_) return loops().finish_integers(block(size, 0, 0), finish_);
  for_each_piece(size, [&](BlockSize piece, int64_t row, int64_t column) {
    finish_in_stages(block(piece, row, column));
  });
}

void Int8ConvKernel::finish_in_stages(const SumBlock<int32_t>& block) const {
  const Epilogue& epilogue = layer_.op.epilogue;
  const BlockSize size = block.size;
  const BlockSize flat = {1, size.rows * size.columns};
  Stage first;
  const Destination activated = first.as(size);
  loops().finish_integers({size, block.sums, block.scales, block.biases, {}, as_reals(activated)}, {});
  simd().unary(epilogue.activation, flat, activated, activated);

  SumBlock<float> rest = {.size = size, .sums = activated, .skip = block.skip, .output = block.output};
  if (as_bounds(epilogue.after_skip)) return loops().finish_floats(rest, finish_);
  Stage second;
  const Destination total = second.as(size);
  rest.output = as_reals(total);
  loops().finish_floats(rest, finish_);
  simd().unary(epilogue.after_skip, flat, total, total);
  write(size, total, block.output);
}

}  // namespace kiln::cpu::int8
