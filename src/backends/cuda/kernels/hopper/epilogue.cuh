// From a warpgroup's accumulators to a tile in shared memory: scale, bias, activation, skip and rounding.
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

/// A warpgroup's results in shared memory: a row of swizzled boxes, which the copy engine can store and the
/// tensor cores can read.
template <class Config>
struct StagingTile {
  /// Half or Quantized.
  using Element = typename Config::Staged;
  static constexpr int kRows = Config::kRowBlocks * kMmaRows;
  static constexpr int kRowBytes = Config::kBoxColumns * sizeof(Element);
  static constexpr int kBytes = kRows * Config::kTileColumns * sizeof(Element);

  static KILN_INLINE uint32_t offset(uint32_t row, uint32_t column) {
    return column / Config::kBoxColumns * kRows * kRowBytes +
           swizzled<kRowBytes>(row * kRowBytes + column % Config::kBoxColumns * uint32_t(sizeof(Element)));
  }
};

template <class Config>
class Epilogue {
 public:
  KILN_INLINE Epilogue(const Operands& operands, int batch) : operands_(operands), batch_(batch) {}

  /// Starts to fetch the tables, while the tile's sums are computed.
  KILN_INLINE void prepare(int first_channel) const {
    const int channel = 32 * thread_in_warpgroup();
    if (channel >= Config::kTileColumns) return;
    prefetch_line(table(kBiasTable) + first_channel + channel);
    if (Config::kIsScaled) prefetch_line(table(kScaleTable) + first_channel + channel);
  }

  /// With Config::kSkipIsStaged, the results take the place of the skip. A thread touches only its own cells.
  ///
  /// Of every 8 columns a thread holds a pair. The filters are packed in an order that makes those of one box
  /// a run of neighbouring channels, a quarter of the box; so threads seldom meet in a bank.
  template <class Tile>
  KILN_INLINE void stage(const Accumulators<Config>& accumulators, const Tile& tile, int first_channel,
                         SharedAddress staging) const {
    constexpr int kRun = kBoxColumns / 4;
    constexpr bool kHasBorders =
        Borders(Config::kHeightBorders).kinds() * Borders(Config::kWidthBorders).kinds() > 1;
    const int first_row = thread_in_warpgroup() / kWarpSize * 16 + thread_in_warpgroup() % kWarpSize / 4;
    const SharedAddress first_cell = staging + Staging::offset(first_row, thread_in_warpgroup() % 4 * kRun);
#pragma unroll
    for (int held = 0; held < Config::kTileColumns / 4; held += kLanes) {
      const int box = held / kRun;
      const int channel = first_channel + box * kBoxColumns + thread_in_warpgroup() % 4 * kRun + held % kRun;
      const int entry = first_channel + box * kBoxColumns + (held % kRun + thread_in_warpgroup() % 4) * 4;
      const Values scales = Config::kIsScaled ? look_up(kScaleTable, entry) : splat<kLanes>(1.0F);
      Values biases = look_up(kBiasTable, entry);
#pragma unroll
      for (int i = 0; i < 2 * Config::kRowBlocks; ++i) {
        // Rows 8 apart are swizzled alike. Saying so spares the registers of an address for each cell.
        const int rows_down = i / 2 * kMmaRows + i % 2 * 8;
        const SharedAddress beside = first_cell ^ held % kRun * sizeof(Staged);
        Staged* cell =
            shared_pointer<Staged>(beside + (box * Staging::kRows + rows_down) * Staging::kRowBytes);
        ImageCorner at = tile.pixel(first_row + rows_down);
        at.channel = channel;
        if constexpr (kHasBorders) biases = look_up(kBiasTable, first_bias(at) + entry);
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

  KILN_INLINE bool exists(const ImageCorner& at) const {
    return at.x < Config::kWidthAxis.output && at.y < Config::kHeightAxis.output &&
           at.sample < Extent(Config::kSamples).at(batch_);
  }

 private:
  using Staging = StagingTile<Config>;
  using Staged = typename Staging::Element;
  static constexpr int kBoxColumns = Config::kBoxColumns;
  static constexpr int kLanes = Config::kLanes;
  using Values = Array<float, kLanes>;

  static KILN_INLINE void prefetch_line(const float* address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
  }
  KILN_INLINE const float* table(ConvTable which) const {
    return static_cast<const float*>(operands_.tables[which]);
  }

  /// The vectors of four neighbouring threads are side by side in a table. In the order of the channels they
  /// would share their banks, which costs more than all the arithmetic.
  KILN_INLINE Values look_up(ConvTable which, int offset) const {
    float4 vectors[kLanes / 4];
#pragma unroll
    for (int i = 0; i < kLanes / 4; ++i)
      vectors[i] = __ldg(reinterpret_cast<const float4*>(table(which) + offset) + 4 * i);
    Values values;
    memcpy(&values, vectors, sizeof(values));
    return values;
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
    Address skip = operands_.inputs[kConvSkip];
    Values values = {};
    if constexpr (Config::kSkipIsStaged && kIsSame<Staged, Quantized>) {
      if (Config::kWorksInSteps) skip.scale *= operands_.output.inverse_scale;
      values = dequantize(load_vector<kLanes>(cell), skip);
    } else if constexpr (Config::kSkipIsStaged) {
      values = convert<float>(load_vector<kLanes>(cell));
    } else if constexpr (Config::kHasSkip) {
      const Tensor<Config::kSkip> tensor(skip, batch_);
      values = tensor.template load<float, kLanes>(tensor.offset(at.sample, at.channel, 0, at.y, at.x),
                                                   exists(at) ? Config::kOutputs - at.channel : 0);
#pragma unroll
      for (int lane = 0; lane < kLanes && Config::kWorksInSteps; ++lane)
        values[lane] *= operands_.output.inverse_scale;
    }
    return values;
  }

  KILN_INLINE void put(Staged* cell, const ImageCorner& at, const Values& values) const {
    if constexpr (Config::kOutputIsDirect) {
      const Tensor<Config::kOutput> output(operands_.output, batch_);
      output.store(output.offset(at.sample, at.channel, 0, at.y, at.x), values,
                   exists(at) ? Config::kOutputs - at.channel : 0);
    } else if constexpr (Config::kWorksInSteps) {
      store_vector(cell, saturate(values));
    } else if constexpr (kIsSame<Staged, Quantized>) {
      store_vector(cell, quantize(values, operands_.output));
    } else {
      store_vector(cell, convert<Half>(values));
    }
  }

  const Operands& operands_;
  int batch_;
};

}  // namespace kiln::cuda
