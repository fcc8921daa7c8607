#include "backends/cpu/simd/product.h"

#include <array>
#include <utility>

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// A tile's sums, one row of weights and one element of A must fit the registers: 32, or else 16.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// Rows of weights in one turn of the inner loop.
constexpr int kDepthUnroll = 4;

/// Asks for a block of memory a little at a time, so that waiting for it overlaps with arithmetic.
class Prefetcher {
 public:
  HWY_INLINE Prefetcher(std::span<const float> block, int64_t requests)
      // Asking for an address that is not mapped is harmless but slow.
      : next_(reinterpret_cast<uintptr_t>(block.empty() ? &kInfinity : block.data())),
        step_(std::min<int64_t>(ceil_div(block.size_bytes(), requests), kMemoryAlignment)) {}

  /// Each request is for a cache line at most.
  template <int kRequests>
  HWY_INLINE void request() {
    KILN_UNROLL
    for (int i = 0; i < kRequests; ++i, next_ += step_)
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, /*into L2*/ 2);
  }

 private:
  uintptr_t next_;
  uintptr_t step_;
};

/// Yields the address of each vector of a tile in turn.
template <class T, int kVectors>
class TileCursor {
 public:
  explicit HWY_INLINE TileCursor(Matrix<T> tile) : row_(tile.data), pitch_(tile.pitch) {}

  /// `i` counts up from zero.
  HWY_INLINE T* next(int i) {
    if (i > 0 && i % kVectors == 0) row_ += pitch_;
    // Hidden from the compiler, which would otherwise work out all addresses in advance and spill them.
    asm volatile("" : "+r"(row_));
    return row_ + i % kVectors * kLanes;
  }

 private:
  T* row_;
  int64_t pitch_;
};

/// The sums of a tile, in registers.
template <int kRows, int kVectors>
class Tile {
 public:
  static constexpr int64_t kWidth = kVectors * kLanes;

  HWY_INLINE Tile(const float* bias, Source earlier_sums, int64_t columns)
      : last_count_(columns - (kVectors - 1) * kLanes) {
    if (bias != nullptr) {
      KILN_UNROLL
      for (int i = 0; i < kCount; ++i) sums_[i] = load(bias + i % kVectors * kLanes);
    } else {
      Reader earlier(earlier_sums);
      KILN_UNROLL
      for (int i = 0; i < kCount; ++i) sums_[i] = load(earlier.next(i), count(i));
    }
  }

  /// Adds the outer product of a column of the left factor and a row of weights.
  HWY_INLINE void accumulate(const float* const (&rows)[kRows], int64_t column, const float* weights) {
    Vector row_of_weights[kVectors];
    KILN_UNROLL
    for (int v = 0; v < kVectors; ++v) row_of_weights[v] = load(weights + v * kLanes);
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i)
      sums_[i] = hn::MulAdd(splat(rows[i / kVectors][column]), row_of_weights[i % kVectors], sums_[i]);
  }

  HWY_INLINE void write(const Finisher& finisher, Destination output, Source skip) {
    Reader addends(skip);
    finisher.before_storing(sums_, skip.data != nullptr,
                            [&](int i) KILN_SIMD_LAMBDA { return load(addends.next(i), count(i)); });
    TileCursor<float, kVectors> places(output);
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i) store(sums_[i], places.next(i), count(i));
  }

  static HWY_INLINE void prefetch(Source tile) {
    Reader places(tile);
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const float* place = places.next(i);
      if (i % kVectors * kLanes % kCacheLineFloats == 0) hwy::Prefetch(place);
    }
  }

 private:
  static constexpr int kCount = kRows * kVectors;
  using Reader = TileCursor<const float, kVectors>;

  HWY_INLINE int64_t count(int i) const { return i % kVectors == kVectors - 1 ? last_count_ : kLanes; }

  Vector sums_[kCount];
  int64_t last_count_;
};

/// Where one piece of each row of a tile ends.
template <int kRows>
HWY_INLINE void find_ends(const Rows& rows, int64_t first_row, int64_t piece, const float* (&ends)[kRows]) {
  const int64_t end = rows.offset + rows.depth;
  if (rows.table != nullptr) {
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) ends[r] = rows.table[piece * rows.count + first_row + r] + end;
  } else {
    TileCursor<const float, 1> cursor({rows.starts.at(first_row, piece) + end, rows.starts.pitch});
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) ends[r] = cursor.next(r);
  }
}

/// Requests to each Prefetcher in one turn of the inner loop: four tiles fetch as many weights as they use.
constexpr int requests_per_turn(int64_t vectors) { return ceil_div(vectors * kLanes, kCacheLineFloats); }

struct Prefetchers {
  Prefetcher weights;
  Prefetcher data;
};

/// The rows from `first_row` to `end_row`, which make whole tiles.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const Product& product, int64_t first_row, int64_t end_row,
                                 Prefetchers& shared) {
  using Sums = Tile<kRows, kVectors>;
  const Rows& left = product.rows;
  const Results& results = product.results;
  const Finisher finisher(results.epilogue);
  Prefetchers prefetchers = shared;
  for (int64_t row = first_row; row < end_row; row += kRows) {
    if (product.bias != nullptr) Sums::prefetch(results.output.from(row));
    if (results.skip.data != nullptr) Sums::prefetch(results.skip.from(row));
    Sums sums(product.bias, results.output.from(row), product.columns);
    const float* weights = product.weights;
    for (int64_t piece = 0; piece < left.pieces; ++piece) {
      // Counting up to zero from the pieces' ends saves a register and a comparison.
      const float* ends[kRows];
      find_ends(left, row, piece, ends);
      int64_t k = -left.depth;
      for (; k % kDepthUnroll != 0; ++k, weights += Sums::kWidth) sums.accumulate(ends, k, weights);
      for (; k != 0; k += kDepthUnroll, weights += kDepthUnroll * Sums::kWidth) {
        prefetchers.weights.request<requests_per_turn(kVectors)>();
        prefetchers.data.request<1>();
        KILN_UNROLL
        for (int i = 0; i < kDepthUnroll; ++i) sums.accumulate(ends, k + i, weights + i * Sums::kWidth);
      }
    }
    sums.write(finisher, results.output.from(row), results.skip.from(row));
  }
  shared = prefetchers;
}

/// Indexed by (rows - 1) * kPanelVectors + vectors - 1.
template <int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tiles<kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

void multiply(const Product& product) {
  static constexpr auto kFunctions =
      tile_functions(std::make_integer_sequence<int, kTileRows * kPanelVectors>());
  const Rows& left = product.rows;
  const int64_t vectors = ceil_div(product.columns, kLanes);
  const int64_t tiles = ceil_div(left.count, kTileRows);
  const int64_t turns = tiles * left.pieces * std::max<int64_t>(1, left.depth / kDepthUnroll);
  Prefetchers prefetchers = {{product.upcoming_weights, turns * requests_per_turn(vectors)},
                             {product.upcoming_data, turns}};
  // A tile of very few rows waits on its own sums, so the rows are dealt out evenly.
  const int64_t height = ceil_div(left.count, tiles);
  const int64_t in_tall_tiles = (left.count - (height - 1) * tiles) * height;
  kFunctions[(height - 1) * kPanelVectors + vectors - 1](product, 0, in_tall_tiles, prefetchers);
  if (in_tall_tiles < left.count)
    kFunctions[(height - 2) * kPanelVectors + vectors - 1](product, in_tall_tiles, left.count, prefetchers);
  Finisher(product.results.epilogue).after_storing({left.count, product.columns}, product.results);
}

constexpr ProductLoops kLoops = {kPanelVectors * kLanes, multiply};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::ProductLoops& kiln::cpu::select_product_loops() { return KILN_SELECT(kLoops); }
#endif
