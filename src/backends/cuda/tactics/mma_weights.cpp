#include "backends/cuda/tactics/mma_weights.h"

#include <bit>
#include <numeric>

namespace kiln::cuda::mma {
namespace {

/// Of every 8 columns, a thread's sums have the same pair. This order gives it runs of `lanes` channels.
int64_t column_of_filter(int64_t filter, int64_t lanes) {
  const int64_t within = filter % (4 * lanes);
  return filter - within + within % lanes / 2 * kBlockColumns + within / lanes * 2 + within % 2;
}

// Each 16 columns of a slice are 32 cells, one for each thread: its two words of a column in the first block,
// then in the second. So a weight's place is the sum of one for its column and one for its term.
int64_t byte_of_column(int64_t column) {
  constexpr int64_t kPair = 2 * kBlockColumns;
  return column / kPair * kPair * kSliceBytes + column % kBlockColumns * 4 * kVectorBytes +
         column % kPair / kBlockColumns * 8;
}

int64_t byte_of_term(int64_t term_byte, const WeightOrder& order) {
  const int64_t word = term_byte % kSliceBytes / 4;
  const int64_t thread = order.has_adjacent_words ? word / 2 : word % 4;
  const int64_t own_word = order.has_adjacent_words ? word % 2 : word / 4;
  return term_byte / kSliceBytes * order.tile_columns * kSliceBytes + thread * kVectorBytes + own_word * 4 +
         term_byte % 4;
}

template <class Term>
Tensor pack_weights(const Tensor& weights, const ConvProblem& conv, const WeightOrder& order) {
  constexpr int64_t kSize = sizeof(Term);
  const int64_t filter_size = weights.size() / conv.outputs;
  const int64_t taps = filter_size / conv.group_inputs();
  Ints places(order.channels * taps);
  for (int64_t i = 0; i < std::ssize(places); ++i)
    places[i] = byte_of_term(order.term(i / taps, i % taps) * kSize, order) / kSize;

  const int64_t columns = order.tile_columns;
  const int64_t tile_size = order.slices * columns * kSliceBytes / kSize;
  Tensor packed(weights.type(), {ceil_div(conv.outputs, columns), tile_size});
  for (int64_t filter = 0; filter < conv.outputs; ++filter) {
    const int64_t first_channel = filter / conv.group_outputs() * conv.group_inputs() -
                                  first_input(conv, filter / columns * columns, kSize);
    const int64_t* place = &places[first_channel * taps];
    const Term* source = &weights.values<Term>()[filter * filter_size];
    Term* column =
        &packed.values<Term>()[filter / columns * tile_size +
                               byte_of_column(column_of_filter(filter % columns, order.lanes)) / kSize];
    for (int64_t i = 0; i < filter_size; ++i) column[place[i]] = source[i];
  }
  return packed;
}

/// The tensor cores ignore the lowest 13 bits.
void round_to_tf32(Tensor& weights) {
  constexpr uint32_t kUnit = 1 << 13;
  for (float& weight : weights.values<float>()) {
    const auto rounded = std::bit_cast<float>((std::bit_cast<uint32_t>(weight) + kUnit / 2) & ~(kUnit - 1));
    weight = std::isnan(weight) ? std::numeric_limits<float>::quiet_NaN() : rounded;
  }
}

/// The kernels pad with the zero point, so every sum of a filter has the same excess.
Tensor quantized_biases(const QuantizedFilters& filters, int64_t padded_size) {
  Tensor table(DataType::kFloat32, {padded_size});
  for (int64_t filter = 0; filter < filters.size(); ++filter) {
    const Ints excess = filters.excess_by_tap(filter);
    table.values<float>()[filter] = filters.bias(filter, std::reduce(excess.begin(), excess.end()));
  }
  return table;
}

}  // namespace

int64_t first_input(const ConvProblem& conv, int64_t first_filter, int64_t term_bytes) {
  const int64_t cell = kVectorBytes / term_bytes;
  return first_filter / conv.group_outputs() * conv.group_inputs() / cell * cell;
}

std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order) {
  return [step, order = std::move(order)]() -> std::vector<Tensor> {
    const ConvProblem conv(step);
    const int64_t padded_size = round_up(conv.outputs, order.tile_columns);
    const Operand& weights = step.inputs[Conv::kWeights];
    if (weights.filters) {
      const QuantizedFilters filters(step);
      return {pack_weights<int8_t>(filters.terms(DataType::kInt8), conv, order),
              quantized_biases(filters, padded_size), filters.scales(padded_size)};
    }
    const Tensor biases = padded_bias(step.inputs[Conv::kBias].constant, padded_size);
    if (weights.type == DataType::kFloat16)
      return {pack_weights<Float16>(weights.constant, conv, order), biases};
    Tensor packed = pack_weights<float>(weights.constant, conv, order);
    round_to_tf32(packed);
    return {packed, biases};
  };
}

}  // namespace kiln::cuda::mma
