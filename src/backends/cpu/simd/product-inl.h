// The matrix product under every dense convolution.
#if defined(KILN_SIMD_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_PRODUCT_INL_H
#undef KILN_SIMD_PRODUCT_INL_H
#else
#define KILN_SIMD_PRODUCT_INL_H
#endif

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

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
      KILN_UNROLL
      for (int i = 0; i < kCount; ++i) sums_[i] = read(earlier_sums, i);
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
    finisher.before_storing(sums_, skip.data != nullptr,
                            [&](int i) KILN_SIMD_LAMBDA { return read(skip, i); });
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i) store(sums_[i], address(output, i), count(i));
  }

  static HWY_INLINE void prefetch(Source block) {
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      KILN_UNROLL
      for (int i = 0; i < kWidth; i += kCacheLineFloats) hwy::Prefetch(block.at(r) + i);
    }
  }

 private:
  static constexpr int kCount = kRows * kVectors;

  template <class T>
  static HWY_INLINE T* address(Matrix<T> block, int i) {
    return block.at(i / kVectors) + i % kVectors * kLanes;
  }
  HWY_INLINE int64_t count(int i) const { return i % kVectors == kVectors - 1 ? last_count_ : kLanes; }
  HWY_INLINE Vector read(Source block, int i) const { return load(address(block, i), count(i)); }

  Vector sums_[kCount];
  int64_t last_count_;
};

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
      KILN_UNROLL
      for (int r = 0; r < kRows; ++r) {
        ends[r] =
            left.table != nullptr ? left.table[piece * left.count + row + r] : left.starts.at(row + r, piece);
        ends[r] += left.offset + left.depth;
      }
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

inline void multiply(const Product& product) {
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

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
