#include "backends/cuda/tactics/depthwise_weights.h"

#include <numeric>

#include "backends/cuda/tactics/depthwise_schedule.h"
#include "backends/cuda/tactics/quantized_filters.h"

namespace kiln::cuda::depthwise {
namespace {

/// The columns of a tensor core's right operand.
constexpr int64_t kColumns = 8;

/// The channel of a run that has this column of this matrix, so that a thread's sums are of neighbours.
int64_t channel_of(int64_t matrix, int64_t column, int64_t lanes) {
  return column / 2 * lanes + 2 * matrix + column % 2;
}

/// Padding holds the input's zero point, so what that adds to a sum is the same everywhere.
std::vector<Tensor> with_epilogue_tables(Tensor packed, const Step& part, int64_t padded_filters) {
  if (!part.inputs[Conv::kWeights].filters)
    return {std::move(packed), padded_bias(part.inputs[Conv::kBias].constant, padded_filters)};
  const QuantizedFilters filters(part);
  // The kernel starts from real numbers, whatever the activation.
  const float unit = works_in_steps(part) ? part.outputs[0].quantization.scale : 1;
  Tensor scales = filters.scales(padded_filters);
  Tensor biases(DataType::kFloat32, {padded_filters});
  for (int64_t filter = 0; filter < filters.size(); ++filter) {
    const Ints excess = filters.excess_by_tap(filter);
    biases.values<float>()[filter] = unit * filters.bias(filter, std::reduce(excess.begin(), excess.end()));
    scales.values<float>()[filter] *= unit;
  }
  return {std::move(packed), biases, scales};
}

/// By slice, four taps, column, tap, plane and matrix.
template <class Term>
std::vector<Tensor> pack_taps_as(const Step& part) {
  constexpr int64_t kLanes = 4 / sizeof(Term);
  constexpr int64_t kMatrices = kLanes / 2;
  constexpr int64_t kPlaneChannels = 4 * kLanes;
  const Operand& stored = part.inputs[Conv::kWeights];
  const Tensor weights = stored.filters ? QuantizedFilters(part).terms(DataType::kInt8) : stored.constant;
  const int64_t channels = weights.shape()[0];
  // Of all passes.
  const int64_t taps = weights.size() / channels;
  const int64_t vectors = ceil_div(taps, 4);
  const int64_t planes = round_up(ceil_div(channels, kPlaneChannels), 2);
  Tensor packed(weights.type(), {planes / 2, vectors, kColumns, 4, 2, kMatrices});
  for (int64_t i = 0; i < planes * kPlaneChannels; ++i) {
    const int64_t plane = i / kPlaneChannels;
    const int64_t matrix = i / kColumns % kMatrices;
    const int64_t channel = plane * kPlaneChannels + channel_of(matrix, i % kColumns, kLanes);
    for (int64_t tap = 0; tap < taps && channel < channels; ++tap) {
      const int64_t word = ((plane / 2 * vectors + tap / 4) * kColumns + i % kColumns) * 4 + tap % 4;
      packed.values<Term>()[word * kLanes + plane % 2 * kMatrices + matrix] =
          weights.values<Term>()[channel * taps + tap];
    }
  }
  return with_epilogue_tables(packed, part, planes * kPlaneChannels);
}

/// By run, two cells of terms, pair of matrices, lane, matrix and cell.
template <class Term>
std::vector<Tensor> pack_pointwise_as(const Step& part, int64_t lanes) {
  constexpr int64_t kInWord = 4 / sizeof(Term);
  constexpr int64_t kInCell = 4 * kInWord;
  const Tensor& weights = part.inputs[Conv::kWeights].constant;
  const int64_t filters = weights.shape()[0];
  const int64_t terms = weights.shape()[1];
  const int64_t run_size = 4 * lanes;
  const int64_t runs = ceil_div(filters, run_size);
  const int64_t steps = ceil_div(terms, 2 * kInCell);
  const int64_t pairs = lanes / 4;
  Tensor packed(weights.type(), {runs, steps, pairs, kLanesInWarp, 4, kInWord});
  const std::span<Term> to = packed.values<Term>();
  for (int64_t i = 0; i < runs * run_size; ++i) {
    const int64_t run = i / run_size;
    const int64_t matrix = i % run_size / kColumns;
    const int64_t filter = run * run_size + channel_of(matrix, i % kColumns, lanes);
    if (filter >= filters) continue;
    const std::span<const Term> from = weights.values<Term>().subspan(filter * terms, terms);
    for (int64_t term = 0; term < terms; ++term) {
      const int64_t cell = term / kInCell;
      const int64_t lane = i % kColumns * 4 + term % kInCell / kInWord;
      const int64_t vector = ((run * steps + cell / 2) * pairs + matrix / 2) * kLanesInWarp + lane;
      to[(vector * 4 + matrix % 2 * 2 + cell % 2) * kInWord + term % kInWord] = from[term];
    }
  }
  return with_epilogue_tables(packed, part, runs * run_size);
}

}  // namespace

std::vector<Tensor> pack_taps(const Step& part) {
  return part.inputs[Conv::kWeights].filters ? pack_taps_as<int8_t>(part) : pack_taps_as<Float16>(part);
}

std::vector<Tensor> pack_pointwise(const Step& part, int64_t lanes) {
  return part.inputs[Conv::kWeights].filters ? pack_pointwise_as<int8_t>(part, lanes)
                                             : pack_pointwise_as<Float16>(part, lanes);
}

}  // namespace kiln::cuda::depthwise
