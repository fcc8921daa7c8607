#include "backends/cpu/simd/product.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// With 16 registers, an odd vector makes a panel of three rather than one of its own.
constexpr int kMostVectors = std::max(kPanelVectors, 3);
constexpr int kMostRows = 8;

/// A tile needs eight sums to keep the multipliers busy.
constexpr int most_rows(int vectors) {
  return vectors == 1 ? kMostRows : std::min(kTileRows, (kRegisters - 1) / vectors - 1);
}

/// The rows from `first_row` to `end_row`, which make whole tiles.
template <int kRows, int kVectors>
void multiply_tiles(const Product& product, int64_t first_row, int64_t end_row, Prefetchers& shared) {
  using Sums = Tile<kRows, kVectors>;
  const Rows& left = product.rows;
  const Results& results = product.results;
  const Finisher finisher(results.epilogue);
  Prefetchers prefetchers = shared;
  for (int64_t row = first_row; row < end_row; row += kRows) {
    Sums::prefetch(results.output.from(row));
    if (results.skip.data != nullptr) Sums::prefetch(results.skip.from(row));
    Sums sums(product.bias, product.columns);
    const float* weights = product.weights;
    for (int64_t piece = 0; piece < left.pieces; ++piece) {
      typename Sums::Ends ends;
      if (left.table != nullptr) {
        const std::span<const float* const, kRows> starts(left.table + piece * left.count + row, kRows);
        if (starts.front() == left.padding && std::ranges::count(starts, left.padding) == kRows) {
          weights += left.depth * Sums::kWidth;
          continue;
        }
        KILN_UNROLL
        for (int i = 0; i < kRows; ++i) ends[i] = starts[i] + left.offset + left.depth;
      } else {
        Sums::find_ends({left.starts.at(row, piece), left.starts.pitch}, left.offset + left.depth, ends);
      }
      sums.multiply(ends, left.depth, weights, prefetchers);
    }
    if (product.bias == nullptr) sums.add(results.output.from(row));
    sums.finish(finisher, results.skip.from(row));
    sums.write(results.output.from(row));
  }
  shared = prefetchers;
}

using TileFunction = void (*)(const Product&, int64_t, int64_t, Prefetchers&);

template <int kRows, int kVectors>
constexpr TileFunction tile_function() {
  if constexpr (kRows <= most_rows(kVectors)) return multiply_tiles<kRows, kVectors>;
  return nullptr;
}

/// Indexed by (rows - 1) * kMostVectors + vectors - 1.
template <int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...>) {
  return std::array{tile_function<kIndex / kMostVectors + 1, kIndex % kMostVectors + 1>()...};
}

void multiply(const Product& product) {
  static constexpr auto kFunctions =
      tile_functions(std::make_integer_sequence<int, kMostRows * kMostVectors>());
  const Rows& left = product.rows;
  const int vectors = ceil_div(product.columns, kLanes);
  const auto [tiles, height, in_tall_tiles] = TileRows(left.count, most_rows(vectors));
  const int64_t turns = tiles * left.pieces * std::max<int64_t>(1, left.depth / Prefetchers::kTurnDepth);
  Prefetchers prefetchers = {{product.upcoming_weights, turns * Prefetchers::weight_requests(vectors)},
                             {product.upcoming_data, turns}};
  kFunctions[(height - 1) * kMostVectors + vectors - 1](product, 0, in_tall_tiles, prefetchers);
  if (in_tall_tiles < left.count)
    kFunctions[(height - 2) * kMostVectors + vectors - 1](product, in_tall_tiles, left.count, prefetchers);
  Finisher(product.results.epilogue).after_storing({left.count, product.columns}, product.results);
}

constexpr ProductLoops kLoops = {kPanelVectors * kLanes, kMostVectors* kLanes, multiply};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::ProductLoops& kiln::cpu::select_product_loops() { return KILN_SELECT(kLoops); }
#endif
