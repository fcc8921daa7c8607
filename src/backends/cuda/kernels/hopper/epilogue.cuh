// From a warpgroup's accumulators to the output: scale, bias, activation, skip and rounding,
// through a tile in shared memory.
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

/// Along one axis, the outputs whose windows reach into the padding before and after the input. The copy
/// engine pads with 0 rather than the zero point, so each of them has biases of its own.
struct Borders {
  int before;
  int after;

  KILN_INLINE constexpr int kinds() const { return before + 1 + after; }
  KILN_INLINE int kind(int position, int outputs) const {
    return math::min(position, before) +
           math::max(0, math::min(position, outputs - 1) - (outputs - 1 - after));
  }
};

/// Writes one warpgroup's tiles, one after the other. It touches activations, so the caller has seen the
/// previous kernel end, if only through a barrier.
template <class Config>
class TileWriter {
 public:
  /// Half or Quantized.
  using Staged = typename Config::Staged;
  static constexpr int kRows = Config::kRowBlocks * kMmaRows;
  static constexpr int kBytes = kRows * Config::kTileColumns * sizeof(Staged);

  /// `skip_loaded` awaits one arrival.
  KILN_INLINE TileWriter(const Arguments& arguments, const TensorMaps& maps, SharedAddress staging,
                         Barrier skip_loaded, int group)
      : arguments_(arguments), maps_(maps), staging_(staging), skip_loaded_(skip_loaded), group_(group) {}

  /// Starts to fetch what write() needs, while the tile's sums are computed.
  template <class Tile>
  KILN_INLINE void prepare(const Tile& tile, int first_channel) const {
    if (thread() < Config::kTileColumns / 32) {
      prefetch_line(table(kBiasTable) + first_channel + 32 * thread());
      if (Config::kIsScaled) prefetch_line(table(kScaleTable) + first_channel + 32 * thread());
    }
    if (Config::kSkipIsStaged && thread() == 0) {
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
    if constexpr (Config::kSkipIsStaged) {
      skip_loaded_.wait(skip_parity_);
      skip_parity_ ^= 1;
    } else {
      if (thread() == 0) wait_until_stores_have_read();
      sync_warpgroup(group_);
    }
    stage(accumulators, tile, first_channel);
    publish_shared_writes();
    sync_warpgroup(group_);
    if constexpr (!Config::kOutputIsMapped && !Config::kOutputIsDirect) {
      scatter(tile, first_channel);
      sync_warpgroup(group_);
    } else if (Config::kOutputIsMapped && thread() == 0) {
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
  static constexpr int kBoxRowBytes = kBoxColumns * sizeof(Staged);
  static constexpr int kLanes = Config::kLanes;
  using Values = Array<float, kLanes>;

  static KILN_INLINE int thread() { return threadIdx.x % kWarpgroupSize; }
  static KILN_INLINE void prefetch_line(const float* address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
  }
  KILN_INLINE const float* table(ConvTable which) const {
    return static_cast<const float*>(arguments_.tables[which]);
  }

  KILN_INLINE Values look_up(ConvTable which, int offset) const {
    float4 vectors[kLanes / 4];
#pragma unroll
    for (int i = 0; i < kLanes / 4; ++i)
      vectors[i] = __ldg(reinterpret_cast<const float4*>(table(which) + offset) + i);
    Values values;
    memcpy(&values, vectors, sizeof(values));
    return values;
  }

  /// The staging tile is a row of swizzled boxes.
  KILN_INLINE SharedAddress address(uint32_t row, uint32_t column) const {
    return staging_ + column / kBoxColumns * kRows * kBoxRowBytes +
           swizzled<kBoxRowBytes>(row * kBoxRowBytes + column % kBoxColumns * uint32_t(sizeof(Staged)));
  }

  KILN_INLINE bool exists(const ImageCorner& at) const {
    return at.x < Config::kWidthAxis.output && at.y < Config::kHeightAxis.output &&
           at.sample < Extent(Config::kSamples).at(arguments_.batch);
  }

  /// Where a pixel's biases start in their table.
  static KILN_INLINE int first_bias(const ImageCorner& at) {
    constexpr Borders kY = Config::kHeightBorders;
    constexpr Borders kX = Config::kWidthBorders;
    const int kind =
        kY.kind(at.y, Config::kHeightAxis.output) * kX.kinds() + kX.kind(at.x, Config::kWidthAxis.output);
    return kind * (ceil_div(Config::kOutputs, Config::kTileColumns) * Config::kTileColumns);
  }

  /// With Config::kWorksInSteps, the tables are divided by the output's scale, and so is the skip here.
  KILN_INLINE Values skips(const Staged* cell, const ImageCorner& at) const {
    Address skip = arguments_.inputs[kConvSkip];
    Values values = {};
    if constexpr (Config::kSkipIsStaged && kIsSame<Staged, Quantized>) {
      if (Config::kWorksInSteps) skip.scale *= arguments_.output.inverse_scale;
      values = dequantize(load_vector<kLanes>(cell), skip);
    } else if constexpr (Config::kSkipIsStaged) {
      values = convert<float>(load_vector<kLanes>(cell));
    } else if constexpr (Config::kHasSkip) {
      const Tensor<Config::kSkip> tensor(skip, arguments_.batch);
      values = tensor.template load<float, kLanes>(tensor.offset(at.sample, at.channel, 0, at.y, at.x),
                                                   exists(at) ? Config::kOutputs - at.channel : 0);
#pragma unroll
      for (int lane = 0; lane < kLanes && Config::kWorksInSteps; ++lane)
        values[lane] *= arguments_.output.inverse_scale;
    }
    return values;
  }

  KILN_INLINE void put(Staged* cell, const ImageCorner& at, const Values& values) const {
    if constexpr (Config::kOutputIsDirect) {
      const Tensor<Config::kOutput> output(arguments_.output, arguments_.batch);
      output.store(output.offset(at.sample, at.channel, 0, at.y, at.x), values,
                   exists(at) ? Config::kOutputs - at.channel : 0);
    } else if constexpr (Config::kWorksInSteps) {
      store_vector(cell, saturate(values));
    } else if constexpr (kIsSame<Staged, Quantized>) {
      store_vector(cell, quantize(values, arguments_.output));
    } else {
      store_vector(cell, convert<Half>(values));
    }
  }

  /// Of every 8 columns a thread holds a pair. The filters are packed in an order that makes those of one box
  /// a run of neighbouring channels, a quarter of the box; so threads seldom meet in a bank.
  template <class Tile>
  KILN_INLINE void stage(const Accumulators<Config>& accumulators, const Tile& tile,
                         int first_channel) const {
    constexpr int kRun = kBoxColumns / 4;
    constexpr bool kHasBorders =
        Borders(Config::kHeightBorders).kinds() * Borders(Config::kWidthBorders).kinds() > 1;
    const int first_row = thread() / kWarpSize * 16 + thread() % kWarpSize / 4;
    const SharedAddress first_cell = address(first_row, thread() % 4 * kRun);
#pragma unroll
    for (int held = 0; held < Config::kTileColumns / 4; held += kLanes) {
      const int box = held / kRun;
      const int channel = first_channel + box * kBoxColumns + thread() % 4 * kRun + held % kRun;
      const Values scales = Config::kIsScaled ? look_up(kScaleTable, channel) : splat<kLanes>(1.0F);
      Values biases = look_up(kBiasTable, channel);
#pragma unroll
      for (int i = 0; i < 2 * Config::kRowBlocks; ++i) {
        // Rows 8 apart are swizzled alike. Saying so spares the registers of an address for each cell.
        const int rows_down = i / 2 * kMmaRows + i % 2 * 8;
        const SharedAddress beside = first_cell ^ held % kRun * sizeof(Staged);
        Staged* cell = shared_pointer<Staged>(beside + (box * kRows + rows_down) * kBoxRowBytes);
        ImageCorner at = tile.pixel(first_row + rows_down);
        at.channel = channel;
        if constexpr (kHasBorders) biases = look_up(kBiasTable, first_bias(at) + channel);
        Values values = skips(cell, at);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          const float sum = accumulators.sums[i / 2][(held + lane) / 2 * 4 + i % 2 * 2 + lane % 2];
          values[lane] = math::epilogue<Config>(sum * scales[lane] + biases[lane], values[lane]);
        }
        put(cell, at, values);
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
#pragma unroll 2
    for (int row = first_row; row < kRows; row += kRowThreads) {
      const ImageCorner at = tile.pixel(row);
      const Index start = output.offset(at.sample, first_channel, 0, at.y, at.x);
#pragma unroll 8
      for (int i = 0; i < ceil_div(kColumns, kColumnThreads); ++i) {
        const int column = first_column + i * kColumnThreads;
        const Staged value = *shared_pointer<Staged>(address(row, column));
        if (exists(at) && first_channel + column < Config::kOutputs) {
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
