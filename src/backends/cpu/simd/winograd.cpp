#include "backends/cpu/simd/winograd.h"

#include <utility>

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/minimal_filter-inl.h"
#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <int kCount>
HWY_INLINE void load_line(const float* from, int64_t step, Vector (&line)[kCount]) {
  KILN_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (i > 0) advance(from, step);
    line[i] = load(from);
  }
}

template <int kCount>
HWY_INLINE void store_line(const Vector (&line)[kCount], float* to, int64_t step) {
  KILN_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (i > 0) advance(to, step);
    store(line[i], to);
  }
}

template <size_t kIndex>
class Transforms {
 public:
  static constexpr WinogradTransforms table() { return {filters, inputs, some_inputs, outputs, results}; }

 private:
  static constexpr WinogradAxis kAxis = kWinogradAxes[kIndex];
  static constexpr int kPoints = kAxis.points();
  static_assert(kPoints <= kMostWinogradPoints && kAxis.taps <= kMostWinogradTaps);
  using Filter =
      std::conditional_t<kAxis.stride == 1, MinimalFilter<kAxis.tile, kAxis.taps>, StridedFilter<kAxis.tile>>;

  /// `sum` comes by value, which tells the compiler that no store changes it.
  static HWY_INLINE void filter_rows(int64_t columns, Source taps, const TapRows sum, int rows,
                                     Destination points) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      Vector g[kAxis.taps];
      Vector u[kAxis.filter_points()];
      load_line(taps.at(sum.rows[0] * kAxis.taps) + column, taps.pitch, g);
      KILN_UNROLL
      for (Vector& tap : g) tap = hn::Mul(splat(sum.factors[0]), tap);
      KILN_UNROLL
      for (int y = 1; y < kMostWinogradTaps; ++y) {
        if (y >= rows) break;
        Vector more[kAxis.taps];
        load_line(taps.at(sum.rows[y] * kAxis.taps) + column, taps.pitch, more);
        KILN_UNROLL
        for (int x = 0; x < kAxis.taps; ++x) g[x] = hn::MulAdd(splat(sum.factors[y]), more[x], g[x]);
      }
      Filter::filter(g, u);
      store_line(u, points.data + column, points.pitch);
    }
  }

  static void filters(int64_t columns, Source taps, const TapRows& sum, Destination points) {
    if (sum.count == 3) return filter_rows(columns, taps, sum, 3, points);
    filter_rows(columns, taps, sum, sum.count, points);
  }

  static void inputs(BlockSize size, Sequences<const float> inputs, Sequences<float> points) {
    for (int64_t row = 0; row < size.rows; ++row) {
      for (int64_t column = 0; column < size.columns; column += kLanes) {
        Vector d[kPoints];
        Vector v[kPoints];
        load_line(inputs.data + row * inputs.pitch + column, inputs.step, d);
        Filter::input(d, v);
        store_line(v, points.data + row * points.pitch + column, points.step);
      }
    }
  }

  static void some_inputs(BlockSize size, Sequences<const float> inputs, Range inside,
                          Sequences<float> points) {
    const uint32_t is_inside = ((1U << inside.count) - 1) << inside.first;
    for (int64_t row = 0; row < size.rows; ++row) {
      for_each_vector(size.columns, [&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
        Vector d[kPoints];
        Vector v[kPoints];
        const float* from = inputs.data + row * inputs.pitch + column;
        KILN_UNROLL
        for (int i = 0; i < kPoints; ++i) {
          d[i] = splat(0);
          if (HWY_UNLIKELY((is_inside >> i & 1) == 0)) continue;
          d[i] = load(from, count);
          advance(from, inputs.step);
        }
        Filter::input(d, v);
        store_line(v, points.data + row * points.pitch + column, points.step);
      });
    }
  }

  static void outputs(BlockSize size, Sequences<const float> points, Sequences<float> outputs) {
    for (int64_t row = 0; row < size.rows; ++row) {
      for (int64_t column = 0; column < size.columns; column += kLanes) {
        Vector m[kPoints];
        Vector y[kAxis.tile];
        load_line(points.data + row * points.pitch + column, points.step, m);
        Filter::output(m, y);
        store_line(y, outputs.data + row * outputs.pitch + column, outputs.step);
      }
    }
  }

  static void results(BlockSize size, Sequences<const float> points, const float* bias,
                      const TilePixels& shared_tile) {
    // A copy, which tells the compiler that no store changes it.
    const TilePixels tile = shared_tile;
    const int64_t output_step = tile.step * tile.corner.output.pitch;
    const Finisher finisher(tile.corner.epilogue);
    for (int64_t row = 0; row < size.rows; ++row) {
      const Results line = tile.corner.from(row * tile.line_pitch);
      for_each_vector(size.columns, [&](int64_t column, int64_t count) KILN_SIMD_LAMBDA {
        Vector m[kPoints];
        Vector y[kAxis.tile];
        load_line(points.data + row * points.pitch + column, points.step, m);
        Filter::output(m, y);
        const Vector offset = load(bias + column);
        KILN_UNROLL
        for (Vector& sum : y) sum = hn::Add(sum, offset);
        finisher.before_storing(y, line.skip.data != nullptr, [&](int x) KILN_SIMD_LAMBDA {
          return HWY_LIKELY(x < tile.width) ? load(line.skip.at(x * tile.step) + column, count) : splat(0);
        });
        float* to = line.output.data + column;
        KILN_UNROLL
        for (int x = 0; x < kAxis.tile; ++x, advance(to, output_step)) {
          if (HWY_UNLIKELY(x >= tile.width)) break;
          store(y[x], to, count);
        }
      });
    }
  }
};

template <size_t... kIndex>
constexpr auto all_transforms(std::index_sequence<kIndex...>) {
  return std::array{Transforms<kIndex>::table()...};
}

void finish(BlockSize size, const Results& results) {
  Finisher(results.epilogue).after_storing(size, results);
}

/// One panel of the rows from `first_row` to `end_row`, which make whole tiles.
template <int kRows, int kVectors>
void multiply_tiles(const PointProduct& product, int64_t column, int64_t first_row, int64_t end_row,
                    Prefetchers& shared) {
  using Sums = Tile<kRows, kVectors>;
  Prefetchers prefetchers = shared;
  for (int64_t row = first_row; row < end_row; row += kRows) {
    Sums sums(nullptr, Sums::kWidth);
    typename Sums::Ends ends;
    Sums::find_ends({product.inputs.at(row), product.inputs.pitch}, product.depth, ends);
    const float* filters = product.filters + column * product.depth;
    sums.multiply(ends, product.depth, filters, prefetchers);
    const Destination place = {product.sums + row * product.width + column, product.width};
    if (product.accumulates) sums.add(place);
    sums.write(place);
    product.errands->run_some();
  }
  shared = prefetchers;
}

/// Indexed by (rows - 1) * kPanelVectors + vectors - 1.
template <int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tiles<kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

void multiply(const PointProduct& product) {
  static constexpr auto kFunctions =
      tile_functions(std::make_integer_sequence<int, kTileRows * kPanelVectors>());
  constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
  const auto [tiles, height, in_tall_tiles] = TileRows(product.tiles, kTileRows);
  const int64_t turns = tiles * ceil_div(product.width, kPanelWidth) *
                        std::max<int64_t>(1, product.depth / Prefetchers::kTurnDepth);
  Prefetchers prefetchers = {
      {product.upcoming_filters,
       turns * Prefetchers::weight_requests(std::min<int64_t>(kPanelVectors, product.width / kLanes))},
      {product.upcoming_inputs, turns}};
  for (int64_t column = 0; column < product.width; column += kPanelWidth) {
    const int64_t vectors = std::min<int64_t>(kPanelVectors, (product.width - column) / kLanes);
    kFunctions[(height - 1) * kPanelVectors + vectors - 1](product, column, 0, in_tall_tiles, prefetchers);
    if (in_tall_tiles < product.tiles)
      kFunctions[(height - 2) * kPanelVectors + vectors - 1](product, column, in_tall_tiles, product.tiles,
                                                             prefetchers);
  }
}

constexpr WinogradLoops kLoops = {all_transforms(std::make_index_sequence<std::size(kWinogradAxes)>()),
                                  finish, kPanelVectors* kLanes, multiply};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::WinogradLoops& kiln::cpu::select_winograd_loops() { return KILN_SELECT(kLoops); }
#endif
