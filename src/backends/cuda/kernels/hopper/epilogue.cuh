// From a warpgroup's accumulators to the output: bias, activation and skip, through a tile in shared memory.
#pragma once

#include "hopper/wgmma.cuh"
#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// Output pixels that follow each other, across rows and samples.
template <class Config>
struct RowTile {
  int first_pixel;

  KILN_INLINE RowCorner corner(int channel) const { return {channel, first_pixel}; }
  KILN_INLINE ImageCorner pixel(int row) const {
    Index rest = first_pixel + row;
    const int x = take_digit(rest, Config::kWidthAxis.output);
    const int y = take_digit(rest, Config::kHeightAxis.output);
    return {0, x, y, int(rest)};
  }
};

/// A rectangle of output pixels, eight wide: each of its rows is one group of rows of a wgmma operand.
template <class Config>
struct ImageTile {
  static constexpr int kColumns = 8;
  static constexpr int kRows = Config::kRowBlocks * kMmaRows / kColumns;
  static constexpr int kAcross = ceil_div(Config::kWidthAxis.output, kColumns);
  static constexpr int kDown = ceil_div(Config::kHeightAxis.output, kRows);
  int x;
  int y;
  int sample;

  static KILN_INLINE int count(int batch) { return Extent(Config::kSamples).at(batch) * kDown * kAcross; }

  KILN_INLINE explicit ImageTile(Index index) {
    x = take_digit(index, kAcross) * kColumns;
    y = take_digit(index, kDown) * kRows;
    sample = index;
  }
  KILN_INLINE ImageCorner corner(int channel) const { return {channel, x, y, sample}; }
  KILN_INLINE ImageCorner pixel(int row) const { return {0, x + row % kColumns, y + row / kColumns, sample}; }
};

/// Writes one warpgroup's tiles, one after the other. It touches activations, so the caller has seen the
/// previous kernel end, if only through a barrier.
template <class Config>
class TileWriter {
 public:
  static constexpr int kRows = Config::kRowBlocks * kMmaRows;
  static constexpr int kBytes = kRows * Config::kTileColumns * sizeof(Half);

  /// `skip_loaded` awaits one arrival.
  KILN_INLINE TileWriter(const Arguments& arguments, const TensorMaps& maps, SharedAddress staging,
                         Barrier skip_loaded, int group)
      : arguments_(arguments), maps_(maps), staging_(staging), skip_loaded_(skip_loaded), group_(group) {}

  /// Starts to fetch what write() needs, while the tile's sums are computed.
  template <class Tile>
  KILN_INLINE void prepare(const Tile& tile, int first_channel) const {
    if (thread() < Config::kTileColumns / 32) {
      asm volatile("prefetch.global.L1 [%0];" ::"l"(biases() + first_channel + 32 * thread()));
    }
    if (Config::kHasSkip && thread() == 0) {
      wait_until_stores_have_read();
      skip_loaded_.expect(kBytes);
#pragma unroll
      for (int c = 0; c < Config::kTileColumns; c += kBoxColumns) {
        load_box(address(0, c), maps_.skip, tile.corner(first_channel + c), skip_loaded_);
      }
    }
    __syncwarp();
  }

  template <class Tile>
  KILN_INLINE void write(const Accumulators<Config>& accumulators, const Tile& tile, int first_channel) {
    if constexpr (Config::kHasSkip) {
      skip_loaded_.wait(skip_parity_);
      skip_parity_ ^= 1;
    } else {
      if (thread() == 0) wait_until_stores_have_read();
      sync_warpgroup(group_);
    }
    stage(accumulators, biases() + first_channel);
    publish_shared_writes();
    sync_warpgroup(group_);
    if constexpr (!Config::kOutputIsMapped) {
      scatter(tile, first_channel);
      sync_warpgroup(group_);
    } else if (thread() == 0) {
#pragma unroll
      for (int c = 0; c < Config::kTileColumns; c += kBoxColumns)
        store_box(maps_.output, tile.corner(first_channel + c), address(0, c));
      commit_stores();
    }
    __syncwarp();
  }

  KILN_INLINE void finish() const {
    if (thread() == 0) wait_until_stores_are_done();
  }

 private:
  static constexpr int kBoxColumns = Config::kBoxColumns;
  static constexpr int kBoxRowBytes = kBoxColumns * sizeof(Half);

  static KILN_INLINE int thread() { return threadIdx.x % kWarpgroupSize; }
  KILN_INLINE const float* biases() const { return static_cast<const float*>(arguments_.tables[kBiasTable]); }

  /// The staging tile is a row of swizzled boxes.
  KILN_INLINE SharedAddress address(uint32_t row, uint32_t column) const {
    return staging_ + column / kBoxColumns * kRows * kBoxRowBytes +
           swizzled<kBoxRowBytes>(row * kBoxRowBytes + column % kBoxColumns * uint32_t(sizeof(Half)));
  }

  /// Of every 32 columns a thread holds four pairs. The filters are packed in an order that makes those eight
  /// neighbouring channels.
  KILN_INLINE void stage(const Accumulators<Config>& accumulators, const float* tile_biases) const {
    constexpr int kLanes = 8;
    const SharedAddress first_cell =
        address(thread() / kWarpSize * 16 + thread() % kWarpSize / 4, thread() % 4 * kLanes);
#pragma unroll
    for (int j = 0; j < Config::kTileColumns / 32; ++j) {
      const int column = 32 * j + thread() % 4 * kLanes;
      const float4 vectors[] = {__ldg(reinterpret_cast<const float4*>(tile_biases + column)),
                                __ldg(reinterpret_cast<const float4*>(tile_biases + column + 4))};
      float bias[kLanes];
      memcpy(bias, vectors, sizeof(bias));
#pragma unroll
      for (int i = 0; i < 2 * Config::kRowBlocks; ++i) {
        // Rows 8 apart are swizzled alike. Saying so spares the registers of an address for each cell.
        const int rows_down = i / 2 * kMmaRows + i % 2 * 8;
        const SharedAddress beside = first_cell ^ 32 * j % kBoxColumns * sizeof(Half);
        Half* cell = shared_pointer<Half>(beside + (32 * j / kBoxColumns * kRows + rows_down) * kBoxRowBytes);
        Array<float, kLanes> values = {};
        if constexpr (Config::kHasSkip) values = convert<float>(load_vector<kLanes>(cell));
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          const float sum = accumulators.sums[i / 2][16 * j + lane / 2 * 4 + i % 2 * 2 + lane % 2];
          values[lane] = math::epilogue<Config>(sum + bias[lane], values[lane]);
        }
        store_vector(cell, convert<Half>(values));
      }
    }
  }

  /// For outputs that the copy engine cannot write: another type or order, or pixels that are not 16-byte
  /// aligned. A warp's threads run along the axis that is contiguous in the output.
  template <class Tile>
  KILN_INLINE void scatter(const Tile& tile, int first_channel) const {
    constexpr int kColumns =
        Config::kOutputs < Config::kTileColumns ? Config::kOutputs : Config::kTileColumns;
    constexpr int kRowThreads = Config::kOutput.lane_axis != kChannel ? kMmaRows
                                : kColumns <= 4                       ? kWarpSize
                                                                      : kWarpsInGroup;
    constexpr int kColumnThreads = kWarpgroupSize / kRowThreads;
    const int first_row =
        Config::kOutput.lane_axis != kChannel ? thread() % kRowThreads : thread() / kColumnThreads;
    const int first_column =
        Config::kOutput.lane_axis != kChannel ? thread() / kRowThreads : thread() % kColumnThreads;
    const Tensor<Config::kOutput> output(arguments_.output, arguments_.batch);
    const int samples = Extent(Config::kSamples).at(arguments_.batch);
#pragma unroll 2
    for (int row = first_row; row < kRows; row += kRowThreads) {
      const ImageCorner at = tile.pixel(row);
      const bool exists =
          at.x < Config::kWidthAxis.output && at.y < Config::kHeightAxis.output && at.sample < samples;
      const Index start = output.offset(at.sample, first_channel, 0, at.y, at.x);
#pragma unroll 8
      for (int i = 0; i < ceil_div(kColumns, kColumnThreads); ++i) {
        const int column = first_column + i * kColumnThreads;
        const Half value = *shared_pointer<Half>(address(row, column));
        if (exists && first_channel + column < Config::kOutputs) {
          output[start + column * output.stride(kChannel)] =
              convert<typename decltype(output)::Element>(value);
        }
      }
    }
  }

  const Arguments& arguments_;
  const TensorMaps& maps_;
  SharedAddress staging_;
  Barrier skip_loaded_;
  int group_;
  uint32_t skip_parity_ = 0;
};

}  // namespace kiln::cuda
