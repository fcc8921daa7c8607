#include "backends/cuda/tactics/stem_schedule.h"

#include <bit>

#include "backends/cuda/tactics/quantized_filters.h"
#include "graph/ops/reduction.h"

namespace kiln::cuda::hopper {
namespace {

bool is_stem(const Step& step) {
  const std::optional<ConvProblem> conv = problem_of(step);
  if (!conv || conv->groups > 1 || conv->has_skip) return false;
  // Staging would round FP32 results of INT8 sums.
  return !step.inputs[Conv::kWeights].filters || step.outputs[0].type != DataType::kFloat32;
}

bool rounds_for(const Step& step, const Step& conv) {
  return step.op.as<Cast>() != nullptr && step.inputs[0].holds_reals() && !step.inputs[0].quantization &&
         step.outputs[0].quantization && conv.inputs[Conv::kWeights].filters;
}

bool is_halving_maximum(const Step& step) {
  const auto* pool = step.op.as<Pool>();
  if (pool == nullptr || pool->kind != PoolKind::kMax || step.outputs.size() > 1 ||
      step.inputs[0].quantization != step.outputs[0].quantization) {
    return false;
  }
  const auto halves = [](const WindowAxis& axis) {
    return axis.stride == 2 && axis.dilation == 1 && (axis.kernel == 2 || axis.kernel == 3) &&
           !has_empty_window(axis);
  };
  const Geometry geometry = pool->geometry(step.input_shape(0));
  return halves(geometry.height()) && halves(geometry.width());
}

Geometry pooling_of(const StemParts& parts) {
  if (parts.pool != nullptr) return parts.pool->op.as<Pool>()->geometry(parts.pool->input_shape(0));
  Geometry geometry = ConvProblem(*parts.conv).geometry;
  for (WindowAxis& axis : geometry.axes) axis = {.input = axis.output, .output = axis.output};
  return geometry;
}

/// The windows that lie within so many of their inputs.
int64_t windows_in(int64_t inputs, const WindowAxis& axis) {
  return (inputs - axis.kernel) / axis.stride + 1;
}

/// The rows of cells above those of a pixel of the convolution, and a row of its window's cells.
int64_t cell_row(const StemSchedule& s, int64_t band, int64_t row_in_band, int64_t window_row) {
  const int64_t y = band * s.band_height() * s.pool.height().stride + row_in_band;
  return (y * s.conv.geometry.height().stride + window_row * s.cell_height) / s.cell_step;
}

/// A thread holds weights, sums, its pixels of the next patch, and a strip's edge for the pooling.
int64_t registers_of(const StemSchedule& s, DataType input) {
  constexpr int64_t kOthers = 18;
  constexpr int64_t kForOverlaps = 10;
  constexpr int64_t kRegisterBytes = 4;
  const WindowAxis& x = s.conv.geometry.width();
  const int64_t in_register = std::gcd(std::gcd(x.stride, x.input), ceil_div(kRegisterBytes, size_of(input)));
  const int64_t edge = s.pool.width().kernel > s.pool.width().stride ? kForOverlaps : 0;
  return 4 * s.steps() + 4 * s.tile.strip_rows + s.thread_inputs() / in_register + edge + kOthers;
}

/// The filter of a row of the product. A thread has rows r and r + 8, and stores halfwords.
int64_t filter_of_row(const StemSchedule& s, int64_t row) {
  const int64_t in_warp = row % StemSchedule::kWarpFilters;
  return row / kMmaRows * s.tile_filters() + (row - in_warp) % s.tile_filters() +
         (s.staged_bytes == 1 ? in_warp % 8 * 2 + in_warp / 8 : in_warp);
}

/// As wgmma takes its left operand from registers.
Tensor pack_weights(const Tensor& weights, const StemSchedule& s) {
  const WindowAxis& y = s.conv.geometry.height();
  const WindowAxis& x = s.conv.geometry.width();
  const int64_t term_bytes = size_of(s.terms);
  const int64_t taps = s.conv.geometry.taps();
  Tensor packed(s.terms, {s.filter_tiles(), s.steps(), kMmaRows * kMmaBytes / term_bytes});
  for (int64_t row = 0; row < s.filter_tiles() * kMmaRows; ++row) {
    const int64_t filter = filter_of_row(s, row);
    const int64_t band = row % kMmaRows / s.tile_filters();
    for (int64_t i = 0; i < s.conv.inputs * taps && filter < s.conv.outputs; ++i) {
      const int64_t down = i % taps / x.kernel * y.dilation;
      const int64_t right = i % x.kernel * x.dilation + s.margin;
      const int64_t cell =
          (band * s.window_rows + down / s.cell_height) * s.window_columns + right / x.stride;
      const int64_t byte =
          (down % s.cell_height * s.line_terms + right % x.stride * s.conv.inputs + i / taps) * term_bytes;
      const int64_t thread = row % kMmaRows / 16 * kWarpSize + row % 8 * 4 + byte / 4;
      const int64_t word = ((row / kMmaRows * s.steps() + cell / 2) * kWarpgroupSize + thread) * 4 +
                           cell % 2 * 2 + row / 8 % 2;
      const int64_t from = filter * s.conv.inputs * taps + i;
      const int64_t to = (word * 4 + byte % 4) / term_bytes;
      if (s.terms == DataType::kInt8) {
        packed.values<int8_t>()[to] = weights.values<int8_t>()[from];
      } else {
        packed.values<Float16>()[to] = weights.values<Float16>()[from];
      }
    }
  }
  return packed;
}

/// A number for each filter, with each thread's two side by side.
Tensor pack_pairs(const std::vector<float>& numbers, const StemSchedule& s) {
  Tensor packed(DataType::kFloat32, {s.filter_tiles() * kMmaRows});
  for (int64_t row = 0; row < packed.size(); ++row) {
    const int64_t filter = filter_of_row(s, row);
    if (filter < s.conv.outputs)
      packed.values<float>()[row / 16 * 16 + row % 8 * 2 + row / 8 % 2] = numbers[filter];
  }
  return packed;
}

}  // namespace

std::optional<StemParts> StemParts::of(const Step& step) {
  std::span<const Step> rest = step.all_parts();
  StemParts parts;
  if (rest.size() > 1 && rest[0].op.as<Conv>() == nullptr) {
    parts.rounding = rest.data();
    rest = rest.subspan(1);
  }
  if (rest.size() > 2 || !is_stem(rest[0])) return std::nullopt;
  parts.conv = rest.data();
  if (rest.size() > 1) parts.pool = &rest[1];
  if (parts.rounding != nullptr && !rounds_for(*parts.rounding, *parts.conv)) return std::nullopt;
  if (parts.pool != nullptr && !is_halving_maximum(*parts.pool)) return std::nullopt;
  return parts;
}

std::optional<StemSchedule> StemSchedule::of(const StemParts& parts, const StemTile& tile) {
  constexpr int64_t kMostStepsOfBands = 12;
  constexpr int64_t kMostBlocks = 6;
  StemSchedule s = {tile, ConvProblem(*parts.conv), pooling_of(parts)};
  const WindowAxis& y = s.conv.geometry.height();
  const WindowAxis& x = s.conv.geometry.width();
  const FilterScales& filters = parts.conv->inputs[Conv::kWeights].filters;
  s.terms = filters && !filters.zero_points ? DataType::kInt8 : DataType::kFloat16;
  s.staged_bytes = hopper::staged_bytes(*parts.conv);
  const int64_t cell_terms = kCellBytes / static_cast<int64_t>(size_of(s.terms));
  // Lines that fill a cell in INT8 have not been tested on a card.
  if (x.stride > kCellBytes / kHalfBytes / s.conv.inputs) return std::nullopt;
  s.line_terms = static_cast<int64_t>(std::bit_ceil<uint64_t>(x.stride * s.conv.inputs));
  s.cell_height = std::min(cell_terms / s.line_terms, round_up(y.span(), y.stride));
  s.cell_step = std::gcd(s.cell_height, y.stride);
  s.margin = round_up(x.pad_before, x.stride) - x.pad_before;
  s.window_rows = ceil_div(y.span(), s.cell_height);
  s.window_columns = ceil_div(s.margin + x.span(), x.stride);
  // A product's second cell must not lie before its first.
  const bool bands_follow = y.span() <= s.band_height() * y.stride;
  while (bands_follow && s.tile_filters() / 2 >= std::max(s.conv.outputs, kWarpFilters) &&
         s.bands * s.window_rows * s.window_columns <= kMostStepsOfBands) {
    s.bands *= 2;
  }
  if (s.patch_columns() > kWarpgroupSize || s.shared_bytes() > shared_budget(1)) return std::nullopt;
  s.registers = registers_of(s, parts.input().type);
  s.resident_blocks =
      std::clamp<int64_t>(64 * 1024 / kWarpgroupSize / round_up(s.registers, 8), 2, kMostBlocks);
  while (s.shared_bytes() > shared_budget(s.resident_blocks)) --s.resident_blocks;
  return s;
}

int64_t StemSchedule::band_width() const { return windows_in(tile.strips * kImageTileWidth, pool.width()); }

int64_t StemSchedule::band_height() const { return windows_in(tile.strip_rows, pool.height()); }

int64_t StemSchedule::tiles(int64_t batch) const {
  return conv.samples.at(batch) * ceil_div(pool.height().output, bands * band_height()) *
         ceil_div(pool.width().output, band_width()) * filter_tiles();
}

int64_t StemSchedule::patch_rows() const {
  return cell_row(*this, bands - 1, tile.strip_rows - 1, window_rows - 1) + 1;
}

int64_t StemSchedule::thread_inputs() const {
  const int64_t cells = ceil_div(patch_rows(), kWarpgroupSize / patch_columns());
  return ((cells - 1) * cell_step + cell_height) * conv.geometry.width().stride * conv.inputs;
}

Ints StemSchedule::cell_offsets() const {
  Ints offsets;
  for (int64_t row = 0; row < bands * window_rows; ++row) {
    for (int64_t column = 0; column < window_columns; ++column)
      offsets.push_back(
          (cell_row(*this, row / window_rows, 0, row % window_rows) * patch_columns() + column) * kCellBytes);
  }
  offsets.resize(2 * steps(), offsets.back());
  return offsets;
}

int64_t StemSchedule::staging_bytes() const {
  const int64_t pixels =
      tile.strip_rows * tile.strips * kImageTileWidth / pool.width().stride / pool.height().stride;
  return pixels * kMmaRows * staged_bytes;
}

int64_t StemSchedule::shared_bytes() const {
  // A product's rows overlap, but memcheck counts them as if each had its own bytes.
  const int64_t last_product =
      (tile.strips - 1) * kImageTileWidth * kCellBytes + std::ranges::max(cell_offsets());
  const int64_t checked = last_product + tile.strip_rows * kImageTileWidth * kMmaBytes;
  return staging_bytes() + std::max(patch_rows() * patch_columns() * kCellBytes, checked) + kSwizzleAlignment;
}

std::vector<Tensor> pack_stem(const Step& conv, const StemSchedule& schedule) {
  if (!conv.inputs[Conv::kWeights].filters) {
    return {pack_weights(conv.inputs[Conv::kWeights].constant, schedule),
            pack_pairs(to_vector<float>(conv.inputs[Conv::kBias].constant), schedule)};
  }
  const QuantizedFilters filters(conv);
  std::vector<float> biases(filters.size());
  for (int64_t filter = 0; filter < filters.size(); ++filter) {
    // The patch is padded with the zero point, so that adds the same to every sum.
    const Ints excess = schedule.terms == DataType::kInt8 ? filters.excess_by_tap(filter) : Ints();
    biases[filter] = filters.bias(filter, std::reduce(excess.begin(), excess.end()));
  }
  return {pack_weights(filters.terms(schedule.terms), schedule), pack_pairs(biases, schedule),
          pack_pairs(to_vector<float>(filters.scales(filters.size())), schedule)};
}

}  // namespace kiln::cuda::hopper
