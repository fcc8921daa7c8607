#include "backends/cpu/packed_filters.h"

namespace kiln::cpu {
namespace {

/// A strip has as many panels as make about this many weights, so that a task is worth its cost.
constexpr int64_t kStripWeights = 4096;
constexpr int64_t kWidestStrip = 64;
/// The rows of a panel that are used at a time. They stay in the cache while all tiles of a block pass by.
constexpr int64_t kSliceDepth = 512;

/// A narrow panel is slow, so what is left over widens the others if it can.
Partition cut_into_panels(int64_t vectors, int64_t usual, int64_t most) {
  return {vectors, std::max(vectors / usual, ceil_div(vectors, most))};
}

}  // namespace

PackedFilters::PackedFilters(const FilterShape& shape, const Microkernels& simd)
    : shape_(shape), simd_(simd) {
  const int64_t depth = shape.taps * shape.channels;
  const Partition vectors =
      cut_into_panels(ceil_div(shape.filters, simd.lanes), product_.panel_width / simd.lanes,
                      product_.widest_panel / simd.lanes);
  for (int64_t group = 0; group < shape.groups; ++group) {
    for (int64_t i = 0; i < vectors.pieces; ++i) {
      const int64_t first = vectors[i].first * simd.lanes;
      const int64_t width = vectors[i].count * simd.lanes;
      const Range filters = {group * shape.filters + first, std::min(width, shape.filters - first)};
      panels_.push_back({filters, width, group * shape.channels, floats_});
      floats_ += (1 + depth) * width;
    }
  }
  const int64_t strip_width = std::min(kWidestStrip, kStripWeights / depth);
  strips_ = Partition::at_most(std::ssize(panels_), std::max<int64_t>(1, strip_width / panels_.back().width));
}

void PackedFilters::pack(const Tensor& weights, const Tensor& bias, float* memory) {
  const int64_t taps = shape_.taps;
  const int64_t channels = shape_.channels;
  for (const auto& [filters, width, first_channel, offset] : panels_) {
    std::copy_n(&bias.values<float>()[filters.first], filters.count, memory + offset);
    const Destination rows = {memory + offset + width, width};
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Source source = {&weights.values<float>()[filters.first * channels * taps + tap], taps,
                             channels * taps};
      simd_.copy({channels, filters.count}, source, rows.from(tap * channels));
    }
  }
  memory_ = memory;
}

void PackedFilters::multiply(const Rows& rows, int64_t strip, const Results& results,
                             std::span<const float> upcoming) const {
  const Range range = strips_[strip];
  const size_t share = upcoming.size() / panels_.size();
  Product product = {rows};
  for (int64_t i = range.first; i < range.end(); ++i) {
    const Panel& panel = panels_[i];
    product.rows.offset = rows.offset + panel.first_channel;
    product.columns = panel.filters.count;
    product.bias = memory_ + panel.offset;
    product.weights = product.bias + panel.width;
    product.results = results.from(0, panel.filters.first);
    product.upcoming_data = upcoming.subspan(i * share, share);
    if (const int64_t depth = rows.pieces * rows.depth; depth <= kSliceDepth) {
      product.upcoming_weights = after(product.weights, depth * panel.width);
      product_.multiply(product);
    } else {
      multiply_in_slices(product, panel.width);
    }
  }
}

/// After the last panel comes the first again, for the next block.
std::span<const float> PackedFilters::after(const float* weights, int64_t floats) const {
  const float* end = memory_ + floats_;
  const float* next = weights + floats < end ? weights + floats : memory_;
  return {next, static_cast<size_t>(std::min(floats, end - next))};
}

void PackedFilters::multiply_in_slices(const Product& whole, int64_t width) const {
  const Rows& rows = whole.rows;
  // A slice is either some whole pieces or a part of one.
  const Partition pieces = Partition::at_most(rows.pieces, std::max<int64_t>(1, kSliceDepth / rows.depth));
  const Partition depths = Partition::at_most(rows.depth, kSliceDepth);
  const Partition shares = {std::ssize(whole.upcoming_data), pieces.pieces * depths.pieces};
  const float* weights = whole.weights;
  for (int64_t slice = 0; slice < shares.pieces; ++slice) {
    const Range some = pieces[slice / depths.pieces];
    const Range part = depths[slice % depths.pieces];
    const int64_t floats = some.count * part.count * width;
    product_.multiply({
        .rows = {rows.count, some.count, part.count, rows.starts.from(0, some.first),
                 rows.table != nullptr ? rows.table + some.first * rows.count : nullptr,
                 rows.offset + part.first, rows.padding},
        .columns = whole.columns,
        .weights = weights,
        .bias = slice == 0 ? whole.bias : nullptr,
        .results = slice + 1 == shares.pieces ? whole.results : Results{whole.results.output},
        .upcoming_weights = after(weights, floats),
        .upcoming_data = shares.of(whole.upcoming_data.data(), slice),
    });
    weights += floats;
  }
}

}  // namespace kiln::cpu
