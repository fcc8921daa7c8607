// A network's first convolution, which may also round its input to INT8, and take the maxima of its results.
//
// The product is transposed: its rows are filters, which stay in registers, and its columns are a strip of
// pixels, eight wide. So a thread has two filters' sums for two neighbouring pixels in every row of the
// strip, and can pool them before it spends any work on them. With fewer than 64 filters, the warps take
// Config::kBands strips, one below the other, and have weights of zero for the others' terms.
//
// A block is one warpgroup, and the other blocks of its multiprocessor hide its waits.
#pragma once

#include "hopper/stem_patch.cuh"
#include "hopper/wgmma.cuh"

namespace kiln::cuda {

/// Four matrices of 8 by 8 halfwords. Each thread of a warp names the place of one column.
KILN_INLINE void store_transposed(SharedAddress column, const Block<16>& matrices) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(column),
               "r"(matrices.words[0]), "r"(matrices.words[1]), "r"(matrices.words[2]), "r"(matrices.words[3])
               : "memory");
}

template <class Config>
class StemConv {
 public:
  KILN_INLINE StemConv(const Arguments& arguments, const Operands& first, const Operands& conv)
      : arguments_(arguments),
        conv_(conv),
        patch_(first.inputs[0], conv.inputs[kConvData], arguments.batch),
        staging_(aligned_shared_memory()) {}

  /// The grid has no more blocks than there are tiles.
  KILN_INLINE void run() {
    const uint32_t tiles = Extent(Config::kSamples).at(arguments_.batch) * kDown * kAcross * kFilterTiles;
    Tile next(blockIdx.x);
    load_filters(next.filter_tile);
    begin_kernel();
    fetch(next);
    for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
      const Tile tile = next;
      patch_.publish(staging_ + kStagingBytes);
      publish_shared_writes();
      __syncthreads();
      next = Tile(index + gridDim.x);
      if (index + gridDim.x < tiles) fetch(next);
      compute(tile);
      if (kFilterTiles > 1) load_filters(next.filter_tile);
      __syncthreads();
      store(tile);
    }
  }

 private:
  using Patch = StemPatch<Config>;
  using Sum = typename Config::Sum;
  using Staged = typename Config::Staged;
  static constexpr int kStripWidth = 8;
  static constexpr int kStripRows = Config::kStripRows;
  static constexpr int kWarpFilters = 16;
  static constexpr int kBandWarps = kWarpsInGroup / Config::kBands;
  static constexpr int kTileFilters = kBandWarps * kWarpFilters;
  static constexpr int kFilterTiles = ceil_div(Config::kOutputs, kTileFilters);

  // The pooling has a stride of 2 and a window of 2 or 3. Without one, both are 1.
  using Pool = typename Config::Pool;
  static constexpr int kPoolStride = Pool::kWidthAxis.stride;
  static constexpr bool kPools = kPoolStride > 1;
  static constexpr int kStagedWidth = Config::kStrips * kStripWidth / kPoolStride;
  static constexpr int kStagedRows = kStripRows / kPoolStride;
  // Of a band's results. Where windows overlap, the last staged ones are incomplete.
  static constexpr int kWidth = kStagedWidth - (Pool::kWidthAxis.kernel - kPoolStride);
  static constexpr int kHeight = kStagedRows - (Pool::kHeightAxis.kernel - kPoolStride);
  static constexpr int kAcross = ceil_div(Pool::kWidthAxis.output, kWidth);
  static constexpr int kDown = ceil_div(Pool::kHeightAxis.output, Config::kBands* kHeight);

  static constexpr int kPixelBytes = kTileFilters * sizeof(Staged);
  static constexpr int kStagedPixels = Config::kBands * kStagedRows * kStagedWidth;
  static constexpr int kStagingBytes = kStagedPixels * kPixelBytes;
  static constexpr int kVectorBytes = 16;

  struct Strip {
    using Sum = typename Config::Sum;
    static constexpr int kRowBlocks = 1;
    static constexpr int kTileColumns = kStripRows * kStripWidth;
  };

  struct Tile {
    int filter_tile;
    int x;
    int y;
    int sample;

    KILN_INLINE explicit Tile(Index index) {
      filter_tile = take_digit(index, kFilterTiles);
      x = take_digit(index, kAcross) * kWidth;
      y = take_digit(index, kDown) * Config::kBands * kHeight;
      sample = index;
    }
  };

  static KILN_INLINE uint32_t lane() { return threadIdx.x % kWarpSize; }
  static KILN_INLINE uint32_t band() { return Config::kBands > 1 ? threadIdx.x / kWarpSize / kBandWarps : 0; }

  /// The convolution's first output in a pooling window.
  static KILN_INLINE int first_row(int y) { return WindowAxis(Pool::kHeightAxis).position(y, 0); }
  static KILN_INLINE int first_column(int x) { return WindowAxis(Pool::kWidthAxis).position(x, 0); }

  KILN_INLINE void fetch(const Tile& tile) {
    patch_.fetch(tile.sample, first_row(tile.y), first_column(tile.x));
  }

  /// The tables are in the order of the threads.
  KILN_INLINE void load_filters(int filter_tile) {
    const auto* weights = static_cast<const uint4*>(conv_.tables[kWeightTable]);
#pragma unroll
    for (int step = 0; step < Config::kSteps; ++step)
      weights_[step] = __ldg(weights + (filter_tile * Config::kSteps + step) * kWarpgroupSize + threadIdx.x);
    const int pair = (filter_tile * kWarpgroupSize + threadIdx.x) / 4;
    biases_ = __ldg(static_cast<const float2*>(conv_.tables[kBiasTable]) + pair);
    if (Config::kIsScaled) scales_ = __ldg(static_cast<const float2*>(conv_.tables[kScaleTable]) + pair);
  }

  KILN_INLINE void multiply(Accumulators<Strip>& accumulators, int strip) const {
    constexpr auto kCells = Config::kCellOffsets;
    const MmaOperand cells(staging_ + kStagingBytes + strip * kStripWidth * Patch::kCellBytes,
                           Patch::kCellBytes, Config::kHeightAxis.stride / Config::kCellStep * Patch::kPitch);
    accumulators.begin();
#pragma unroll
    for (int step = 0; step < Config::kSteps; ++step)
      wgmma(accumulators.sums[0], weights_[step], cells.at(kCells[2 * step], kCells[2 * step + 1]), step > 0);
    accumulators.commit();
    accumulators.wait();
  }

  /// `filter` is 0 or 1.
  KILN_INLINE float activate(Sum sum, int filter) const {
    const float scale = !Config::kIsScaled ? 1 : filter == 0 ? scales_.x : scales_.y;
    return Config::activation(float(sum) * scale + (filter == 0 ? biases_.x : biases_.y));
  }

  // If a larger sum never gives a smaller result, only the maxima need to be activated.
  KILN_INLINE auto before_pooling(Sum sum, int filter) const {
    if constexpr (Config::kKeepsOrder) {
      return sum;
    } else {
      return activate(sum, filter);
    }
  }
  template <class Value>
  KILN_INLINE float after_pooling(Value value, int filter) const {
    if constexpr (Config::kKeepsOrder) {
      return activate(value, filter);
    } else {
      return value;
    }
  }
  static KILN_INLINE int lowest_like(int) { return -0x7FFFFFFF - 1; }
  static KILN_INLINE float lowest_like(float) { return -math::infinity(); }

  /// The strips go from right to left, since a pooling window may reach into the next.
  KILN_INLINE void compute(const Tile& tile) const {
    Array<decltype(before_pooling(0, 0)), 2 * kHeight> edge = {};
#pragma unroll 1
    for (int strip = Config::kStrips - 1; strip >= 0; --strip) {
      Accumulators<Strip> accumulators;
      multiply(accumulators, strip);
      if constexpr (kPools) {
        const int x = first_column(tile.x) + strip * kStripWidth + lane() % 4 * 2;
        stage(pooled(accumulators.sums[0], first_row(tile.y + band() * kHeight), x, edge), strip);
      } else {
        Array<float, 4 * kStripRows> results;
#pragma unroll
        for (int i = 0; i < 4 * kStripRows; ++i) results[i] = activate(accumulators.sums[0][i], i / 2 % 2);
        stage(results, strip);
      }
    }
  }

  /// This thread's sums start at the convolution's output (y, x). They are [row][filter][column], and results
  /// [pair of rows][filter][row]. `edge` has the maxima of each window's first column, from the last strip.
  template <class Value>
  KILN_INLINE auto pooled(const Sum (&sums)[4 * kStripRows], int y, int x,
                          Array<Value, 2 * kHeight>& edge) const {
    constexpr WindowAxis kY = Pool::kHeightAxis;
    constexpr WindowAxis kX = Pool::kWidthAxis;
    constexpr int kUsedRows = (kHeight - 1) * kY.stride + kY.kernel;
    const Value lowest = lowest_like(Value());
    Value values[4 * kUsedRows];
#pragma unroll
    for (int i = 0; i < 4 * kUsedRows; ++i) values[i] = before_pooling(sums[i], i / 2 % 2);
    if (y < 0 || y + kUsedRows > kY.input) {
#pragma unroll
      for (int i = 0; i < 4 * kUsedRows; ++i) values[i] = kY.contains(y + i / 4) ? values[i] : lowest;
    }
    Array<float, 2 * kStagedRows> results = {};
#pragma unroll
    for (int i = 0; i < 2 * kHeight; ++i) {
      const int row = i / 2;
      const int filter = i % 2;
      Value columns[2];
#pragma unroll
      for (int column = 0; column < 2; ++column) {
        const Value* taps = values + 4 * row * kY.stride + 2 * filter + column;
        const Value largest = math::max(math::max(taps[0], taps[4]), taps[4 * (kY.kernel - 1)]);
        columns[column] = kX.contains(x + column) ? largest : lowest;
      }
      Value largest = math::max(columns[0], columns[1]);
      if constexpr (kX.kernel > kX.stride) {
        const Value offered = lane() % 4 == 0 ? edge[i] : columns[0];
        largest = math::max(largest, __shfl_sync(~0U, offered, (lane() + 1) % 4, 4));
        edge[i] = columns[0];
      }
      results[row / 2 * 4 + filter * 2 + row % 2] = after_pooling(largest, filter);
    }
    return results;
  }

  /// Each four results are [filter][pixel], and a warp's make a matrix of 16 filters by 8 pixels.
  template <int kCount>
  KILN_INLINE void stage(const Array<float, kCount>& results, int strip) const {
    constexpr int kAtOnce = kVectorBytes / sizeof(Staged);
    constexpr int kMatrixRows = kPools ? 2 : 1;
    const uint32_t pixel = lane() % 8;
    const uint32_t y = band() * kStagedRows + lane() / 8 / sizeof(Staged) * kMatrixRows + pixel % kMatrixRows;
    const uint32_t x = (strip * kStripWidth + pixel) / kMatrixRows;
    const uint32_t vector =
        threadIdx.x / kWarpSize % kBandWarps * sizeof(Staged) + lane() / 8 % sizeof(Staged);
    const SharedAddress place =
        staging_ + swizzled<kPixelBytes>((y * kStagedWidth + x) * kPixelBytes + vector * kVectorBytes);
#pragma unroll
    for (int first = 0; first < kCount; first += kAtOnce) {
      // In INT8, the two filters make one halfword.
      Array<float, kAtOnce> values;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        values[i] = results[first + (sizeof(Staged) == 1 ? i / 4 * 4 + i % 2 * 2 + i / 2 % 2 : i)];
      const Array<Staged, kAtOnce> staged = rounded(values);
      Block<kVectorBytes> matrices;
      memcpy(&matrices, &staged, kVectorBytes);
      store_transposed(place + first / 4 * kMatrixRows * kStagedWidth * kPixelBytes, matrices);
    }
  }

  template <int kCount>
  KILN_INLINE Array<Staged, kCount> rounded(const Array<float, kCount>& values) const {
    if constexpr (Config::kWorksInSteps) {
      return saturate(values);
    } else if constexpr (kIsSame<Staged, Quantized>) {
      return quantize(values, arguments_.output);
    } else {
      return convert<Half>(values);
    }
  }

  /// From the staging tile, a vector for each thread at a time.
  KILN_INLINE void store(const Tile& tile) const {
    constexpr int kLanes = kVectorBytes / sizeof(Staged);
    constexpr int kPixelVectors = kPixelBytes / kVectorBytes;
    constexpr int kPixelsAtOnce = kWarpgroupSize / kPixelVectors;
    static_assert(kStagedPixels % kPixelsAtOnce == 0);
    const Tensor<Config::kOutput> output(arguments_.output, arguments_.batch);
    const int channel = tile.filter_tile * kTileFilters + threadIdx.x % kPixelVectors * kLanes;
    const uint32_t own_pixel = threadIdx.x / kPixelVectors;
    const SharedAddress own_vector = staging_ + swizzled<kPixelBytes>(threadIdx.x * kVectorBytes);
#pragma unroll
    for (int pixel = 0; pixel < kStagedPixels; pixel += kPixelsAtOnce) {
      const int column = own_pixel % kStagedWidth + pixel % kStagedWidth;
      const uint32_t row = own_pixel / kStagedWidth + pixel / kStagedWidth;
      const int x = tile.x + column;
      const int y = tile.y + row - row / kStagedRows * (kStagedRows - kHeight);
      const auto values = load_vector<kLanes>(shared_pointer<Staged>(own_vector + pixel * kPixelBytes));
      const bool exists = column < kWidth && row % kStagedRows < kHeight && x < Pool::kWidthAxis.output &&
                          y < Pool::kHeightAxis.output;
      output.store(output.offset(tile.sample, channel, 0, y, x), values,
                   exists ? Config::kOutputs - channel : 0);
    }
  }

  const Arguments& arguments_;
  const Operands& conv_;
  Patch patch_;
  /// The patch follows it.
  SharedAddress staging_;
  uint4 weights_[Config::kSteps];
  float2 biases_;
  float2 scales_;
};

template <class Config>
KILN_INLINE void stem_conv(const Arguments& arguments, const TensorMaps&) {
  StemConv<Config>(arguments, arguments, arguments).run();
}

template <class Config>
KILN_INLINE void stem_conv(const ChainArguments& arguments, const TensorMaps&) {
  const bool pools = Config::Pool::kWidthAxis.stride > 1;
  const Operands& conv = pools ? arguments.earlier[Config::kRoundsInput ? 1 : 0] : arguments;
  StemConv<Config>(arguments, arguments.earlier[0], conv).run();
}

}  // namespace kiln::cuda
