#include "backends/cuda/tactics/hopper_weights.h"

#include <bit>

namespace kiln::cuda::hopper {
namespace {

/// Of every 8 columns, a thread's accumulators hold the same pair. This order gives it a quarter of each
/// box's channels, side by side.
int64_t column_of_filter(int64_t filter, int64_t box_columns) {
  const int64_t run = box_columns / 4;
  return filter / box_columns * box_columns + filter % run / 2 * 8 + filter % box_columns / run * 2 +
         filter % 2;
}

/// A number for each filter, in the order that Epilogue::look_up() reads.
Tensor interleaved(const Tensor& table, int64_t box_columns) {
  const int64_t run = box_columns / 4;
  Tensor result(DataType::kFloat32, table.shape());
  for (int64_t i = 0; i < table.size(); ++i) {
    const int64_t entry =
        i / box_columns * box_columns + i % run / 4 * 16 + i % box_columns / run * 4 + i % 4;
    result.values<float>()[entry] = table.values<float>()[i];
  }
  return result;
}

template <class Term>
Tensor pack_weights(const Tensor& weights, const WeightOrder& order) {
  constexpr int64_t kChunk = kVectorBytes / sizeof(Term);
  const Shape& shape = weights.shape();
  const int64_t channels = shape[1];
  const int64_t taps = shape[2] * shape[3];
  const int64_t columns = order.tile.columns;
  const int64_t step_size = columns * order.step_terms;
  const int step_shift = std::countr_zero(static_cast<uint64_t>(order.step_terms));
  Tensor packed(order.terms, {ceil_div(shape[0], columns), order.steps, step_size});
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    const Term* source = &weights.values<Term>()[filter * channels * taps];
    Term* tile = &packed.values<Term>()[filter / columns * order.steps * step_size];
    const int64_t row_start = column_of_filter(filter % columns, order.tile.box_columns()) * order.step_terms;
    // The swizzle: chunks of 16 bytes change places, by the number of the 128-byte line that they are in.
    const int64_t swizzle = row_start / (8 * kChunk) % (order.step_terms / kChunk) * kChunk;
    const int64_t term_mask = order.step_terms - 1;
    const auto place_of = [&](int64_t term) {
      return &tile[(term >> step_shift) * step_size + row_start + ((term & term_mask) ^ swizzle)];
    };
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t first_term = order.first_term(filter, tap);
      int64_t channel = 0;
      for (; first_term % kChunk == 0 && channel + kChunk <= channels; channel += kChunk) {
        Term* run = place_of(first_term + channel);
#pragma GCC unroll 16
        for (int64_t i = 0; i < kChunk; ++i) run[i] = source[(channel + i) * taps + tap];
      }
      for (; channel < channels; ++channel) *place_of(first_term + channel) = source[channel * taps + tap];
    }
  }
  return packed;
}

/// The tables of a convolution with INT8 weights.
class QuantizedTables {
 public:
  QuantizedTables(const Step& step, const WeightOrder& order)
      : step_(step),
        order_(order),
        weights_(step.inputs[Conv::kWeights]),
        geometry_(ConvProblem(step).geometry),
        filters_(weights_.constant.shape()[0]),
        filter_size_(weights_.constant.size() / filters_),
        padded_filters_(round_up(filters_, order.tile.columns)),
        unit_(works_in_steps(step) ? step.outputs[0].quantization.scale : 1) {}

  std::vector<Tensor> all() const {
    const int64_t box_columns = order_.tile.box_columns();
    return {packed_weights(), interleaved(biases(), box_columns), interleaved(scales(), box_columns)};
  }

 private:
  int zero_point(int64_t filter) const {
    return weights_.filters.zero_points ? weights_.filters.zero_points.values<int32_t>()[filter] : 0;
  }
  std::span<const int8_t> stored(int64_t filter) const {
    return weights_.constant.values<int8_t>().subspan(filter * filter_size_, filter_size_);
  }
  /// Two INT8 numbers add up to anything from -256 to 254, so a filter that could reach 255 is negated.
  int sign(int64_t filter) const { return zero_point(filter) == INT8_MIN ? -1 : 1; }
  /// What one product of integers is worth.
  double product_scale(int64_t filter) const {
    return double{step_.inputs[Conv::kData].quantization.scale} *
           weights_.filters.scales.values<float>()[filter] / unit_;
  }

  Tensor packed_weights() const {
    const Shape& shape = weights_.constant.shape();
    const bool as_halves = order_.terms == DataType::kFloat16;
    if (!as_halves && passes_of(step_) == 1) return pack_weights<int8_t>(weights_.constant, order_);
    const int64_t taps = geometry_.taps();
    Tensor parts =
        as_halves ? Tensor(order_.terms, shape) : Tensor(order_.terms, {shape[0], shape[1], 2, taps});
    for (int64_t i = 0; i < weights_.constant.size(); ++i) {
      const int64_t filter = i / filter_size_;
      const int weight = sign(filter) * (stored(filter)[i % filter_size_] - zero_point(filter));
      if (as_halves) {
        parts.values<Float16>()[i] = to_float16(static_cast<float>(weight));
      } else {
        int8_t* first = &parts.values<int8_t>()[i / taps * 2 * taps + i % taps];
        first[0] = static_cast<int8_t>(weight / 2);
        first[taps] = static_cast<int8_t>(weight - weight / 2);
      }
    }
    return as_halves ? pack_weights<Float16>(parts, order_) : pack_weights<int8_t>(parts, order_);
  }

  Tensor scales() const {
    Tensor table(DataType::kFloat32, {padded_filters_});
    for (int64_t filter = 0; filter < filters_; ++filter)
      table.values<float>()[filter] = static_cast<float>(sign(filter) * product_scale(filter));
    return table;
  }

  /// For each kind of border, less what the input's zero point adds under the taps that are not padding.
  Tensor biases() const {
    const WindowAxis& y = geometry_.height();
    const WindowAxis& x = geometry_.width();
    const Borders rows = borders_of(step_, y, order_.terms);
    const Borders columns = borders_of(step_, x, order_.terms);
    const auto example = [](const Borders& borders, const WindowAxis& axis, int64_t kind) {
      return kind <= borders.before ? kind : axis.output - borders.kinds() + kind;
    };
    const int input_zero =
        order_.terms == DataType::kInt8 ? step_.inputs[Conv::kData].quantization.zero_point : 0;
    const std::vector<float> bias = to_vector<float>(step_.inputs[Conv::kBias].constant);
    Tensor table(DataType::kFloat32, {rows.kinds() * columns.kinds(), padded_filters_});
    for (int64_t filter = 0; filter < filters_; ++filter) {
      Ints tap_sums(geometry_.taps());
      for (int64_t i = 0; i < filter_size_ && input_zero != 0; ++i)
        tap_sums[i % tap_sums.size()] += stored(filter)[i] - zero_point(filter);
      for (int64_t kind = 0; kind < table.shape()[0]; ++kind) {
        const int64_t pixel =
            example(rows, y, kind / columns.kinds()) * x.output + example(columns, x, kind % columns.kinds());
        int64_t sum = 0;
        geometry_.for_each_tap(pixel, [&](int64_t tap, int64_t /*source*/) { sum += tap_sums[tap]; });
        table.values<float>()[kind * padded_filters_ + filter] = static_cast<float>(
            bias[filter] / unit_ - product_scale(filter) * static_cast<double>(input_zero * sum));
      }
    }
    return table;
  }

  const Step& step_;
  const WeightOrder& order_;
  const Operand& weights_;
  Geometry geometry_;
  int64_t filters_;
  int64_t filter_size_;
  int64_t padded_filters_;
  /// What 1 stands for in the epilogue.
  double unit_;
};

/// Whether f(a * x) = a * f(x) for any positive a.
bool is_homogeneous(const Activation& activation) {
  return activation.is_identity() || activation.function == UnaryFunction::kRelu ||
         activation.function == UnaryFunction::kLeakyRelu;
}

}  // namespace

std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order) {
  return [step, order = std::move(order)] {
    if (step.inputs[Conv::kWeights].filters) return QuantizedTables(step, order).all();
    const Tensor& bias = step.inputs[Conv::kBias].constant;
    return std::vector{
        pack_weights<Float16>(step.inputs[Conv::kWeights].constant, order),
        interleaved(padded_bias(bias, round_up(bias.size(), order.tile.columns)), order.tile.box_columns())};
  };
}

bool works_in_steps(const Step& step) {
  const Epilogue& epilogue = step.op.as<Conv>()->epilogue;
  const Quantization output = step.outputs[0].quantization;
  return step.inputs[Conv::kWeights].filters && output && output.zero_point == 0 &&
         is_homogeneous(epilogue.activation) && is_homogeneous(epilogue.after_skip);
}

Borders borders_of(const Step& step, const WindowAxis& axis, DataType terms) {
  if (terms != DataType::kInt8 || step.inputs[Conv::kData].quantization.zero_point == 0) return {};
  Borders borders;
  for (int64_t i = 0; i < axis.output; ++i) {
    borders.before += axis.position(i, 0) < 0 ? 1 : 0;
    borders.after += axis.position(i, axis.kernel - 1) >= axis.input ? 1 : 0;
  }
  return borders.kinds() <= axis.output ? borders : Borders{axis.output - 1, 0};
}

}  // namespace kiln::cuda::hopper
