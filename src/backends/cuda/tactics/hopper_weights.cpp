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
  Tensor packed(weights.type(), {ceil_div(shape[0], columns), order.steps, step_size});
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

/// For each kind of border, less what the input's zero point adds under the taps that are not padding.
Tensor border_biases(const Step& step, const QuantizedFilters& filters, int64_t padded_size) {
  const Geometry geometry = ConvProblem(step).geometry;
  const WindowAxis& y = geometry.height();
  const WindowAxis& x = geometry.width();
  const Borders rows = borders_of(step, y);
  const Borders columns = borders_of(step, x);
  const auto example = [](const Borders& borders, const WindowAxis& axis, int64_t kind) {
    return kind <= borders.before ? kind : axis.output - borders.kinds() + kind;
  };
  Tensor table(DataType::kFloat32, {rows.kinds() * columns.kinds(), padded_size});
  for (int64_t filter = 0; filter < filters.size(); ++filter) {
    const Ints excess = filters.excess_by_tap(filter);
    for (int64_t kind = 0; kind < table.shape()[0]; ++kind) {
      const int64_t pixel =
          example(rows, y, kind / columns.kinds()) * x.output + example(columns, x, kind % columns.kinds());
      int64_t sum = 0;
      geometry.for_each_tap(pixel, [&](int64_t tap, int64_t /*source*/) { sum += excess[tap]; });
      table.values<float>()[kind * padded_size + filter] = filters.bias(filter, sum);
    }
  }
  return table;
}

std::vector<Tensor> quantized_tables(const Step& step, const WeightOrder& order) {
  const QuantizedFilters filters(step);
  const int64_t padded_size = round_up(filters.size(), order.tile.columns);
  const int64_t box_columns = order.tile.box_columns();
  return {pack_weights<int8_t>(filters.terms(DataType::kInt8), order),
          interleaved(border_biases(step, filters, padded_size), box_columns),
          interleaved(filters.scales(padded_size), box_columns)};
}

}  // namespace

std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order) {
  return [step, order = std::move(order)] {
    if (step.inputs[Conv::kWeights].filters) return quantized_tables(step, order);
    const Tensor& bias = step.inputs[Conv::kBias].constant;
    return std::vector{
        pack_weights<Float16>(step.inputs[Conv::kWeights].constant, order),
        interleaved(padded_bias(bias, round_up(bias.size(), order.tile.columns)), order.tile.box_columns())};
  };
}

Borders borders_of(const Step& step, const WindowAxis& axis) {
  if (!step.inputs[Conv::kWeights].filters || step.inputs[Conv::kData].quantization.zero_point == 0)
    return {};
  Borders borders;
  for (int64_t i = 0; i < axis.output; ++i) {
    borders.before += axis.position(i, 0) < 0 ? 1 : 0;
    borders.after += axis.position(i, axis.kernel - 1) >= axis.input ? 1 : 0;
  }
  return borders.kinds() <= axis.output ? borders : Borders{axis.output - 1, 0};
}

}  // namespace kiln::cuda::hopper
