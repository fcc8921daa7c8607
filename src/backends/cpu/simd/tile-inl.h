// The tile of a matrix product, whose sums are in registers.
#if defined(KILN_SIMD_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_TILE_INL_H
#undef KILN_SIMD_TILE_INL_H
#else
#define KILN_SIMD_TILE_INL_H
#endif

#include <array>
#include <utility>

#include "backends/cpu/simd/activation-inl.h"
#include "backends/cpu/simd/product.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
/// Of the usual tile. Its sums, one row of weights and one element of the left factor fit the registers.
constexpr int kPanelVectors = kRegisters / 8;

/// Asks for a block of memory a little at a time, so that waiting for it overlaps with arithmetic.
class Prefetcher {
 public:
  HWY_INLINE Prefetcher(std::span<const float> block, int64_t requests)
      // Asking for an address that is not mapped is harmless but slow.
      : next_(reinterpret_cast<uintptr_t>(block.empty() ? &kInfinity : block.data())),
        // Some processors take five times as long to divide 64 bits.
        step_(std::min<uint32_t>(
            static_cast<uint32_t>(block.size_bytes() + requests - 1) / static_cast<uint32_t>(requests),
            kMemoryAlignment)) {}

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

/// What a product fetches for later ones, in each turn of its inner loop.
struct Prefetchers {
  /// Rows of weights in a turn.
  static constexpr int kTurnDepth = 4;
  /// Two tiles can fetch as many weights as they use.
  static constexpr int weight_requests(int64_t vectors) {
    return ceil_div(2 * vectors * kLanes, kCacheLineFloats);
  }

  Prefetcher weights;
  Prefetcher data;
};

/// Yields the address of each vector of a tile in turn.
template <class T, int kVectors>
class TileCursor {
 public:
  explicit HWY_INLINE TileCursor(Matrix<T> tile) : row_(tile.data), pitch_(tile.pitch) {}

  /// `i` counts up from zero.
  HWY_INLINE T* next(int i) {
    if (i > 0 && i % kVectors == 0) advance(row_, pitch_);
    return row_ + i % kVectors * kLanes;
  }

 private:
  T* row_;
  int64_t pitch_;
};

template <int kRows, int kVectors>
class Tile {
 public:
  static constexpr int64_t kWidth = kVectors * kLanes;
  /// Where the same piece of each row of the left factor ends. Counting up to zero from there saves a
  /// register and a comparison.
  using Ends = const float* [kRows];

  /// Without a bias, the sums start from zero.
  HWY_INLINE Tile(const float* bias, int64_t columns) : last_count_(columns - (kVectors - 1) * kLanes) {
    KILN_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector start = bias != nullptr ? load(bias + v * kLanes) : splat(0);
      KILN_UNROLL
      for (int row = 0; row < kRows; ++row) sums_[row * kVectors + v] = start;
    }
  }

  static HWY_INLINE void find_ends(Source rows, int64_t depth, Ends& ends) {
    TileCursor<const float, 1> cursor({rows.data + depth, rows.pitch});
    KILN_UNROLL
    for (int row = 0; row < kRows; ++row) ends[row] = cursor.next(row);
  }

  /// Adds the product of a piece of the rows and as many rows of weights, and moves past those.
  HWY_INLINE void multiply(const Ends& ends, int64_t depth, const float*& weights, Prefetchers& prefetchers) {
    constexpr int kTurn = Prefetchers::kTurnDepth;
    int64_t k = -depth;
    for (; k % kTurn != 0; ++k, weights += kWidth) accumulate(ends, k, weights);
    for (; k != 0; k += kTurn, weights += kTurn * kWidth) {
      prefetchers.weights.request<Prefetchers::weight_requests(kVectors)>();
      prefetchers.data.request<1>();
      KILN_UNROLL
      for (int i = 0; i < kTurn; ++i) accumulate(ends, k + i, weights + i * kWidth);
    }
  }

  /// A long sum is added up in slices, which also keeps its rounding errors small.
  HWY_INLINE void add(Source earlier_sums) {
    Reader earlier(earlier_sums);
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i) sums_[i] = hn::Add(sums_[i], load(earlier.next(i), count(i)));
  }

  HWY_INLINE void finish(const Finisher& finisher, Source skip) {
    Reader addends(skip);
    finisher.before_storing(sums_, skip.data != nullptr,
                            [&](int i) KILN_SIMD_LAMBDA { return load(addends.next(i), count(i)); });
  }

  HWY_INLINE void write(Destination output) const {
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

  /// Adds the outer product of a column of the left factor and a row of weights.
  HWY_INLINE void accumulate(const Ends& ends, int64_t column, const float* weights) {
    Vector row_of_weights[kVectors];
    KILN_UNROLL
    for (int v = 0; v < kVectors; ++v) row_of_weights[v] = load(weights + v * kLanes);
    KILN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector factor = splat(ends[row][column]);
      KILN_UNROLL
      for (int v = 0; v < kVectors; ++v) add_product(sums_[row * kVectors + v], factor, row_of_weights[v]);
    }
  }

  Vector sums_[kCount];
  int64_t last_count_;
};

/// Rows as tiles. One of very few rows waits on its own sums, so they are dealt out evenly: the first tiles
/// have `height`, and any others one less.
struct TileRows {
  uint32_t tiles;
  uint32_t height;
  uint32_t in_tall_tiles;

  HWY_INLINE TileRows(uint32_t rows, uint32_t most)
      : tiles((rows + most - 1) / most),
        height((rows + tiles - 1) / tiles),
        in_tall_tiles((rows - (height - 1) * tiles) * height) {}
};

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
