// From a warp's sums straight to the output: scale, bias, activation, skip and rounding.
// Of every 8 columns a thread holds a pair. The filters are packed in an order that makes those into runs of
// Config::kLanes neighbouring channels, so four threads store up to 64 adjacent bytes without shared memory.
#pragma once

#include "math.cuh"
#include "mma/warp_tile.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

constexpr int kLineBytes = 128;

KILN_INLINE void prefetch_to_l1(const void* line) { asm volatile("prefetch.global.L1 [%0];" ::"l"(line)); }
KILN_INLINE void prefetch_to_l2(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

struct OutputPixel {
  Index sample;
  Index y;
  Index x;
  bool exists;
};

/// `Pixels` gives the OutputPixel of each of the warp's rows.
template <class Config, class Pixels>
class WarpEpilogue {
 public:
  KILN_INLINE WarpEpilogue(const Arguments& arguments, const Pixels& pixels, int first_channel)
      : arguments_(arguments), pixels_(pixels), first_channel_(first_channel) {
    constexpr int kLineFloats = kLineBytes / sizeof(float);
    if (lane_index() * kLineFloats >= WarpTile<Config>::kColumns) return;
    prefetch_to_l1(table(kBiasTable) + first_channel + lane_index() * kLineFloats);
    if (kIsScaled) prefetch_to_l1(table(kScaleTable) + first_channel + lane_index() * kLineFloats);
  }

  /// Starts to fetch the skip, while the sums are computed: into registers if there are enough.
  KILN_INLINE void prepare() {
    if constexpr (Config::kHasSkip) {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        if constexpr (Config::kHoldsSkip) {
          fetch_skips(run);
        } else if constexpr (Config::kSkip.vectors) {
          // Each of the four threads of a row takes other rows.
#pragma unroll
          for (int i = 0; i < kRows; i += 4) {
            const OutputPixel at = pixel(i + lane_index() % 4);
            const int channel = first_channel_ + run * 4 * kLanes;
            if (at.exists && channel < Config::kOutputs) prefetch_to_l2(&skip()[offset(skip(), at, channel)]);
          }
        }
      }
    }
  }

  KILN_INLINE void write(const WarpTile<Config>& tile) {
    const Tensor<Config::kOutput> output(arguments_.output, arguments_.batch);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if constexpr (Config::kHasSkip && !Config::kHoldsSkip) fetch_skips(run);
      const Values scales = kIsScaled ? load_vector<kLanes>(table(kScaleTable) + channel(run)) : Values();
      const Values biases = load_vector<kLanes>(table(kBiasTable) + channel(run));
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        Values values = Config::kHasSkip ? real_skips(skips_[run][row]) : Values();
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          const float sum = tile.sums[row / 2][(run * kLanes + lane) / 2][row % 2 * 2 + lane % 2];
          values[lane] =
              math::epilogue<Config>((kIsScaled ? sum * scales[lane] : sum) + biases[lane], values[lane]);
        }
        const OutputPixel at = pixel(row);
        if constexpr (Config::kWorksInSteps) {
          output.store(offset(output, at, channel(run)), saturate(values), lanes_at(at, run));
        } else {
          output.store(offset(output, at, channel(run)), values, lanes_at(at, run));
        }
      }
    }
  }

 private:
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kRuns = WarpTile<Config>::kColumns / 4 / kLanes;
  /// Of one thread.
  static constexpr int kRows = 2 * Config::kRowBlocks;
  static constexpr bool kIsScaled = kIsSame<typename Config::Term, Quantized>;
  using Values = Array<float, kLanes>;
  using Skip = Tensor<Config::kSkip>;
  using Skips = Array<typename Skip::Element, kLanes>;

  static KILN_INLINE Index offset(const auto& tensor, const OutputPixel& at, int channel) {
    return tensor.offset(at.sample, channel, 0, at.y, at.x);
  }

  KILN_INLINE const float* table(ConvTable which) const {
    return static_cast<const float*>(as_global(arguments_.tables[which]));
  }
  KILN_INLINE Skip skip() const { return {arguments_.inputs[kConvSkip], arguments_.batch}; }
  KILN_INLINE OutputPixel pixel(int row) const { return pixels_(row * 8 + lane_index() / 4); }
  KILN_INLINE int channel(int run) const { return first_channel_ + (run * 4 + lane_index() % 4) * kLanes; }
  KILN_INLINE int lanes_at(const OutputPixel& at, int run) const {
    constexpr bool kFillsTiles = Config::kOutputs % Config::kTileColumns == 0;
    return !at.exists ? 0 : kFillsTiles ? kLanes : Config::kOutputs - channel(run);
  }

  /// They stay unconverted, so that nothing waits for them yet.
  KILN_INLINE void fetch_skips(int run) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const OutputPixel at = pixel(row);
      const Index start = offset(skip(), at, channel(run));
      if constexpr (Config::kSkip.vectors) {
        // Lanes that do not exist are never stored, so any element will do for them.
        skips_[run][row] = *reinterpret_cast<const SkipBits*>(&skip()[lanes_at(at, run) > 0 ? start : 0]);
      } else {
        const Skips skips = skip().template load<typename Skip::Element, kLanes>(start, lanes_at(at, run));
        memcpy(&skips_[run][row], &skips, sizeof(skips));
      }
    }
  }

  /// With Config::kWorksInSteps, the tables are divided by the output's scale, and so is the skip here.
  KILN_INLINE Values real_skips(const Block<sizeof(Skips)>& bits) const {
    const float unit = Config::kWorksInSteps ? arguments_.output.inverse_scale : 1;
    Skips stored;
    memcpy(&stored, &bits, sizeof(stored));
    if constexpr (Skip::kIsQuantized) {
      Address address = arguments_.inputs[kConvSkip];
      address.scale *= unit;
      return dequantize(stored, address);
    } else {
      Values values = convert<float>(stored);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) values[lane] *= unit;
      return values;
    }
  }

  using SkipBits = Block<sizeof(Skips)>;
  const Arguments& arguments_;
  Pixels pixels_;
  int first_channel_;
  SkipBits skips_[kRuns][kRows];
};

}  // namespace kiln::cuda
