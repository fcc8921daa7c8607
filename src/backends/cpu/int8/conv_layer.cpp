#include "backends/cpu/int8/conv_layer.h"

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

/// `unit` is the real number that the output counts in.
std::optional<Finish> fuse(const Step& step, float unit) {
  const Epilogue& epilogue = step.op.as<Conv>()->epilogue;
  const Activation& activation = epilogue.activation;
  const bool is_leaky =
      activation.function == UnaryFunction::kLeakyRelu && activation.alpha > 0 && activation.alpha <= 1;
  const std::optional<Bounds> first = is_leaky ? Bounds() : as_bounds(activation);
  const std::optional<Bounds> second = as_bounds(epilogue.after_skip);
  if (!first || !second) return std::nullopt;

  Finish finish = {.slope = is_leaky ? activation.alpha : 1, .bounds = *first};
  if (step.inputs.size() > Conv::kSkip) {
    const Quantization skip = step.inputs[Conv::kSkip].quantization;
    finish.before_skip = {first->low / unit, first->high / unit};
    finish.skip_scale = (skip ? skip.scale : 1) / unit;
    finish.bounds = *second;
  }
  if (const Quantization output = step.outputs[0].quantization)
    finish.bounds = in_steps(finish.bounds, output);
  return finish;
}

}  // namespace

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

std::vector<int32_t> Int8ConvLayer::offsets(int shift) const {
  std::vector<int32_t> result(all_filters() + Panels::kStripWidth);
  const int64_t shifted_zero = data().quantization.zero_point + shift;
  for (int64_t filter = 0; filter < all_filters() && shifted_zero != 0; ++filter) {
    const int64_t sum = sum_over(stored_filter(filter), depth(), [](int32_t w) { return w; });
    result[filter] = static_cast<int32_t>(-shifted_zero * (sum - depth() * filter_zero_point(filter)));
  }
  return result;
}

double finishing_cycles() { return 4.0 / static_cast<double>(select_dot_products().lanes); }

Int8ConvKernel::Int8ConvKernel(const Step& step)
    : layer_{*ConvLayer::of(step)}, input_(step.inputs[Conv::kData]), output_(step.outputs[0]) {
  if (step.inputs.size() > Conv::kSkip) skip_.emplace(step.inputs[Conv::kSkip]);
  const Quantization output = step.outputs[0].quantization;
  fused_ = fuse(step, output ? output.scale : 1);
  const double unit = fused_ && output ? output.scale : 1;
  const double input_scale = layer_.data().quantization.scale;
  for (const float scale : step.inputs[Conv::kWeights].filters.scales.values<float>())
    scales_.push_back(static_cast<float>(input_scale * scale / unit));
  const Tensor biases = layer_.bias();
  for (const float bias : biases.values<float>()) biases_.push_back(static_cast<float>(bias / unit));
}

template <class Sum>
void Int8ConvKernel::finish(BlockSize size, Matrix<const Sum> sums, const Outputs& outputs, int64_t pixel,
                            int64_t filter) const {
  const auto at = [&](int64_t row, int64_t column) {
    return Outputs{from(outputs.output, pixel + row, filter + column),
                   from(outputs.skip, pixel + row, filter + column)};
  };
  const auto apply = [&](Finish how, BlockSize piece, int64_t row, int64_t column, const Outputs& to) {
    how.scales = &scales_[filter + column];
    how.biases = &biases_[filter + column];
    how.skip = to.skip;
    how.output = to.output;
    if constexpr (std::is_same_v<Sum, float>) {
      loops().finish_floats(piece, sums.from(row, column), how);
    } else {
      loops().finish_integers(piece, sums.from(row, column), how);
    }
  };
  if (fused_) return apply(*fused_, size, 0, 0, at(0, 0));
  for_each_piece(size, [&](BlockSize piece, int64_t row, int64_t column) {
    Stage stage;
    apply(Finish(), piece, row, column, {as_reals(stage.as(piece))});
    finish_in_floats(piece, stage.as(piece), at(row, column));
  });
}

template void Int8ConvKernel::finish(BlockSize, Matrix<const float>, const Outputs&, int64_t, int64_t) const;
template void Int8ConvKernel::finish(BlockSize, Matrix<const int32_t>, const Outputs&, int64_t,
                                     int64_t) const;

void Int8ConvKernel::finish_in_floats(BlockSize size, Destination values, const Outputs& outputs) const {
  const auto activate = [&](const Activation& activation) {
    if (!activation.is_identity()) simd().unary(activation, {1, size.rows * size.columns}, values, values);
  };
  activate(layer_.op.epilogue.activation);
  if (skip_) {
    Stage stage;
    simd().binary(BinaryFunction::kAdd, size, values, read(size, outputs.skip, stage), values);
    activate(layer_.op.epilogue.after_skip);
  }
  write(size, values, outputs.output);
}

}  // namespace kiln::cpu::int8
