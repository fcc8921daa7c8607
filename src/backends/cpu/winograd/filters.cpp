#include "backends/cpu/winograd/filters.h"

namespace kiln::cpu::winograd {
namespace {

/// Even ranges of at most `largest` that start on multiples of `unit`. None is longer than the first.
std::vector<Range> cut(int64_t total, int64_t largest, int64_t unit) {
  const Partition units = Partition::at_most(ceil_div(total, unit), std::max<int64_t>(1, largest / unit));
  std::vector<Range> ranges(units.pieces);
  for (int64_t i = 0; i < units.pieces; ++i)
    ranges[i] = {units[i].first * unit, std::min(units[i].count * unit, total - units[i].first * unit)};
  return ranges;
}

/// The transform is linear, so its factors are what it makes of each tap by itself.
std::vector<TapRows> sums_of(const TiledAxis& axis, const WinogradLoops& loops) {
  std::vector<TapRows> sums(axis.form().filter_points());
  for (int tap = 0; tap < axis.form().taps; ++tap) {
    float taps[kMostWinogradTaps][kCacheLineFloats] = {};
    float points[kMostWinogradPoints][kCacheLineFloats];
    taps[tap][0] = 1;
    axis.in(loops).filters(1, {taps[0], kCacheLineFloats}, {1, {0}, {1}}, {points[0], kCacheLineFloats});
    for (size_t point = 0; point < sums.size(); ++point) {
      if (points[point][0] == 0) continue;
      TapRows& sum = sums[point];
      sum.rows[sum.count] = tap;
      sum.factors[sum.count++] = points[point][0];
    }
  }
  return sums;
}

/// As if each `joined` groups were one.
Tensor joined_weights(const ConvLayer& layer, int64_t joined) {
  Tensor apart = layer.weights();
  if (joined == 1) return apart;
  const int64_t own = layer.channels * layer.geometry.taps();
  Tensor weights(DataType::kFloat32, {apart.shape()[0], joined * layer.channels, layer.geometry.taps()});
  for (int64_t filter = 0; filter < apart.shape()[0]; ++filter) {
    std::copy_n(&apart.values<float>()[filter * own], own,
                &weights.values<float>()[(filter * joined + filter / layer.filters % joined) * own]);
  }
  return weights;
}

int64_t bias_floats(const Filters::Strip& strip) { return round_up(strip.width, kCacheLineFloats); }

}  // namespace

Filters::Filters(const ConvLayer& layer, const Tiling& tiling, bool keeps_points, int64_t strip_width,
                 int64_t slice_depth)
    : layer_(layer),
      tiling_(tiling),
      keeps_points_(keeps_points),
      sums_(sums_of(tiling.vertical, loops_)),
      slices_(cut(tiling.channels, slice_depth, kCacheLineFloats)) {
  for (int64_t group = 0; group < tiling.groups; ++group) {
    for (const Range filters : cut(tiling.filters, strip_width, loops_.panel_width)) {
      const Strip strip = {{group * tiling.filters + filters.first, filters.count},
                           round_up(filters.count, simd_.lanes),
                           packed_floats_};
      packed_floats_ += bias_floats(strip);
      for (const Range channels : slices_) packed_floats_ += slice_floats(strip, channels);
      strips_.push_back(strip);
    }
  }
}

int64_t Filters::slice_floats(const Strip& strip, Range channels) const {
  return (keeps_points_ ? tiling_.filter_points() : tiling_.taps()) * staggered(channels.count * strip.width);
}

int64_t Filters::scratch_floats() const {
  if (keeps_points_) return 0;
  return tiling_.horizontal.form().filter_points() * staggered(slices_[0].count * strips_[0].width);
}

void Filters::pack(float* memory) {
  const Tensor weights = joined_weights(layer_, layer_.op.group / tiling_.groups);
  const Tensor bias = layer_.bias();
  for (const Strip& strip : strips_) {
    std::copy_n(&bias.values<float>()[strip.filters.first], strip.filters.count, memory + strip.offset);
    float* next = memory + strip.offset + bias_floats(strip);
    for (const Range channels : slices_) {
      const int64_t floats = channels.count * strip.width;
      const Destination matrices = {next, staggered(floats)};
      next += slice_floats(strip, channels);
      std::vector<float> plain(keeps_points_ ? tiling_.taps() * floats : 0);
      gather_taps(weights, strip, channels, keeps_points_ ? Destination{plain.data(), floats} : matrices);
      for (int row = 0; keeps_points_ && row < std::ssize(sums_); ++row) {
        tiling_.horizontal.in(loops_).filters(floats, {plain.data(), floats}, sums_[row],
                                              matrices.from(row * tiling_.horizontal.form().filter_points()));
      }
    }
  }
  packed_ = memory;
}

void Filters::gather_taps(const Tensor& weights, const Strip& strip, Range channels, Destination taps) const {
  const int64_t width = layer_.geometry.width().kernel;
  const int64_t window = layer_.geometry.taps();
  const int64_t all_channels = weights.shape()[1];
  const int64_t fold = tiling_.fold;
  // A folded layer has one slice, in which each pixel of a square has all of the layer's channels.
  const int64_t count = channels.count / (fold * fold);
  for (int64_t first = 0; first < strip.filters.count; first += loops_.panel_width) {
    const int64_t panel_width = std::min(loops_.panel_width, strip.width - first);
    const float* from =
        &weights.values<float>()[((strip.filters.first + first) * all_channels + channels.first) * window];
    for (int64_t tap = 0; tap < window; ++tap) {
      const int64_t y = tap / width;
      const int64_t x = tap % width;
      float* panel = taps.at(y / fold * tiling_.horizontal.form().taps + x / fold, first * channels.count);
      simd_.copy({count, std::min(panel_width, strip.filters.count - first)},
                 {from + tap, window, all_channels * window},
                 Destination{panel, panel_width}.from((y % fold * fold + x % fold) * count));
    }
  }
}

Filters::Slice Filters::slice(const Strip& strip, size_t index) const {
  int64_t start = strip.offset + bias_floats(strip);
  for (const Range before : std::span(slices_).first(index)) start += slice_floats(strip, before);
  const int64_t matrix = slices_[index].count * strip.width;
  const int64_t floats = slice_floats(strip, slices_[index]);
  // After the last strip comes the first again, for the next block.
  const int64_t next = (start + floats) % packed_floats_;
  return {{packed_ + start, staggered(matrix)},
          matrix,
          {packed_ + next, static_cast<size_t>(std::min(floats, packed_floats_ - next))}};
}

Source Filters::points(const Slice& slice, int row, float* scratch) const {
  if (keeps_points_) return slice.matrices.from(row * tiling_.horizontal.form().filter_points());
  const Destination points = {scratch, slice.matrices.pitch};
  tiling_.horizontal.in(loops_).filters(slice.matrix_floats, slice.matrices, sums_[row], points);
  return points;
}

}  // namespace kiln::cpu::winograd
