// How the operands of kernels/mma/conv.cuh reach shared memory. A stage holds one step of the sum: a row of
// Config::kStepBytes for each pixel, then a line of padding, then the filters.
//
// The terms are the input's channels in cells of 16 bytes, tap after tap with no gap between them. Where
// Config::kTapsInStep is more than 1, a stage serves a whole row of the filter: it has the pixels that are
// under the outputs themselves and a few more on both sides, and each tap reads them shifted.
#pragma once

#include "mma/warp_tile.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

template <class Config>
struct Stage {
  static constexpr int kRowBytes = Config::kStepBytes;
  static constexpr int kRowCells = kRowBytes / kCellBytes;
  static constexpr bool kSharesTaps = Config::kTapsInStep > 1;
  static constexpr int kRows = Config::kTileRows + (kSharesTaps ? Config::kWidthAxis.span() - 1 : 0);
  static constexpr int kPaddingStart = ceil_div(kRows, 8) * 8 * kRowBytes;
  static constexpr int kPaddingBytes = kSharesTaps ? 256 : 0;
  static constexpr int kFiltersStart = kPaddingStart + kPaddingBytes;
  static constexpr int kFilterBytes = Config::kTapsInStep * Config::kTileColumns * kRowBytes;
  static constexpr int kBytes = kFiltersStart + kFilterBytes;

  /// Cells change places within a row, so that those of any 8 rows in a run cover all banks.
  static KILN_INLINE uint32_t place(uint32_t row, uint32_t cell) {
    const uint32_t swizzle = kRowCells < 8 ? row * kRowCells / 8 % kRowCells : row % 8;
    return row * kRowBytes + (cell ^ swizzle) * kCellBytes;
  }
};

KILN_INLINE uint32_t shared_address(uint32_t offset) {
  return __cvta_generic_to_shared(shared_memory()) + offset;
}
KILN_INLINE uint4& shared_cell(uint32_t offset) {
  return *reinterpret_cast<uint4*>(shared_memory() + offset);
}

/// A cell on its way to shared memory. Turing has no asynchronous copies, so there it waits in registers.
template <class Config>
class CellCopy {
 public:
  /// If `wanted`, copies so many bytes and fills the rest with zeros, or with `padding` if there are none.
  /// Only with `kMayBePartial` can there be some but not all.
  template <bool kMayBePartial = false, bool kHasPadding = false>
  KILN_INLINE void start(uint32_t to, const void* from, bool wanted, int bytes = kCellBytes,
                         uint32_t padding = 0) {
    const uint4 filler = {padding, padding, padding, padding};
    if constexpr (kIsTuring) {
      held_ = filler;
      if (wanted && bytes > 0) held_ = __ldcg(static_cast<const uint4*>(from));
      if constexpr (kMayBePartial) {
        const auto mask = [&](int word) { return __funnelshift_lc(~0U, 0, 8 * max(0, bytes - 4 * word)); };
        held_ = {held_.x & mask(0), held_.y & mask(1), held_.z & mask(2), held_.w & mask(3)};
      }
    } else if constexpr (kHasPadding) {
      if (wanted && bytes == 0) shared_cell(to) = filler;
      start(to, from, wanted && bytes > 0);
    } else if constexpr (kMayBePartial) {
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16, %3; }"
                   :
                   : "r"(shared_address(to)), "l"(from), "r"(int(wanted)), "r"(bytes));
    } else {
      asm volatile(
          "{ .reg .pred p, none; setp.ne.b32 p, %2, 0; setp.ne.b32 none, %3, 0;"
          "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16, none; }"
          :
          : "r"(shared_address(to)), "l"(from), "r"(int(wanted)), "r"(int(bytes == 0)));
    }
  }

  /// Turing only.
  KILN_INLINE void land(uint32_t to) const { shared_cell(to) = held_; }

 private:
  uint4 held_;
};

/// The packed weights are an image of the stages' filters.
template <class Config>
class FilterLoader {
 public:
  KILN_INLINE FilterLoader(const Arguments& arguments, int column_tile)
      : own_(static_cast<const char*>(arguments.tables[kWeightTable]) +
             int64_t(column_tile) * Config::kSteps * kBytes + threadIdx.x * kCellBytes) {}

  KILN_INLINE void start(int step, uint32_t stage, bool wanted) {
#pragma unroll
    for (int i = 0; i < kRounds; ++i)
      copies_[i].start(place(stage, i), own_ + int64_t(step) * kBytes + i * kRoundBytes, wanted && has(i));
  }

  KILN_INLINE void land(uint32_t stage) const {
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      if (has(i)) copies_[i].land(place(stage, i));
    }
  }

 private:
  static constexpr int kBytes = Stage<Config>::kFilterBytes;
  static constexpr int kRoundBytes = Config::kThreads * kCellBytes;
  static constexpr int kRounds = ceil_div(kBytes, kRoundBytes);

  static KILN_INLINE bool has(int round) {
    return (round + 1) * kRoundBytes <= kBytes || round * kRoundBytes + threadIdx.x * kCellBytes < kBytes;
  }
  static KILN_INLINE uint32_t place(uint32_t stage, int round) {
    return stage + Stage<Config>::kFiltersStart + threadIdx.x * kCellBytes + round * kRoundBytes;
  }

  const char* own_;
  CellCopy<Config> copies_[kRounds];
};

/// Each thread brings the same cell of a few rows.
template <class Config>
class PixelLoader {
 public:
  KILN_INLINE PixelLoader(const Arguments& arguments, Index first_pixel, int first_filter)
      : input_(static_cast<const Term*>(arguments.inputs[kConvData].data)),
        first_input_(kIsGrouped ? first_filter / Config::kGroupOutputs * Config::kGroupInputs / kCellTerms *
                                      kCellTerms
                                : 0),
        padding_(Config::kPadsWithZeroPoint
                     ? uint8_t(int(arguments.inputs[kConvData].zero_point)) * 0x01010101U
                     : 0) {
    const Index pixels = Extent(Config::kPixels).at(arguments.batch);
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      const Index pixel =
          first_pixel + own_row(i) - (Layout::kSharesTaps ? Config::kWidthAxis.pad_before : 0);
      const bool exists = pixel >= 0 && pixel < pixels;
      locate(exists ? pixel : 0, offsets_[i], outside_[i]);
      if (!exists) outside_[i] = ~Mask(0);
      if constexpr (keeps_size())
        offsets_[i] = (pixel - Config::kHeightAxis.pad_before * Config::kWidthAxis.input -
                       loaded_columns().pad_before) *
                      Config::kPitch;
    }
  }

  /// Fills the line that taps read where they are beside the image.
  KILN_INLINE void pad(uint32_t stage) const {
    if (int(threadIdx.x) * kCellBytes < Layout::kPaddingBytes)
      shared_cell(stage + Layout::kPaddingStart + threadIdx.x * kCellBytes) = {padding_, padding_, padding_,
                                                                               padding_};
  }

  KILN_INLINE void start(uint32_t step, uint32_t stage, bool wanted) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = loaded_columns();
    constexpr uint32_t kTapCells = Config::kTapCells;
    constexpr uint32_t kTaps = kY.kernel * kX.kernel;
    if constexpr (Config::kPasses > 1) step %= Config::kSteps / Config::kPasses;
    const uint32_t cell = step * Layout::kRowCells + own_cell();
    const uint32_t tap =
        kTapCells % Layout::kRowCells == 0 ? step / ceil_div(kTapCells, Layout::kRowCells) : cell / kTapCells;
    const uint32_t y = kTaps > 1 ? tap / uint32_t(kX.kernel) : 0;
    const uint32_t x = tap % uint32_t(kX.kernel);
    const int channel = first_input_ + (cell - tap * kTapCells) * kCellTerms;
    const Term* source =
        input_ + ((Index(y) * kY.dilation * kX.input + Index(x) * kX.dilation) * Config::kPitch + channel);

    // What follows a pixel's channels may be NaN, which a weight of 0 does not cancel.
    constexpr bool kMayBePartial = !kIsSame<Term, Quantized> && Config::kInputs % kCellTerms != 0;
    const bool is_term = (kTaps * kTapCells % Layout::kRowCells == 0 || tap < kTaps) &&
                         (!kIsGrouped || channel < Config::kInputs);
    const int bytes =
        kMayBePartial ? min(kCellTerms, Config::kInputs - channel) * int(sizeof(Term)) : kCellBytes;
    const Mask tap_bits = is_term ? Mask(1) << y | Mask(1) << (kY.kernel + x) : 0;
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      // Saying so spares the registers of an address for each row.
      const Term* row = keeps_size() ? source + offsets_[0] + int64_t(i) * kRoundRows * Config::kPitch
                                     : source + offsets_[i];
      copies_[i].template start<kMayBePartial, Config::kPadsWithZeroPoint>(
          place(stage, i), row, wanted && has(i), is_term && (outside_[i] & tap_bits) == 0 ? bytes : 0,
          padding_);
    }
  }

  KILN_INLINE void land(uint32_t stage) const {
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      if (has(i)) copies_[i].land(place(stage, i));
    }
  }

 private:
  using Layout = Stage<Config>;
  using Term = typename Config::Term;
  /// A bit for each row of the filter, then for each column.
  using Mask = typename Config::TapMask;
  static constexpr int kCellTerms = kCellBytes / sizeof(Term);
  static constexpr bool kIsGrouped = Config::kGroupInputs < Config::kInputs;
  static constexpr int kRoundRows = Config::kThreads / Layout::kRowCells;
  static constexpr int kRounds = ceil_div(Layout::kRows, kRoundRows);
  static_assert(kRoundRows % 8 == 0, "all of a thread's rows are swizzled alike");

  static KILN_INLINE constexpr WindowAxis loaded_columns() {
    constexpr WindowAxis kX = Config::kWidthAxis;
    return Layout::kSharesTaps ? WindowAxis{kX.input, kX.output, 1, 1, 1, 0, 0} : kX;
  }
  /// Then the rows of a tile are evenly spaced in the input too.
  static KILN_INLINE constexpr bool keeps_size() {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = loaded_columns();
    return kY.stride == 1 && kX.stride == 1 && kY.input == kY.output && kX.input == kX.output;
  }
  static KILN_INLINE int own_row(int round) { return threadIdx.x / Layout::kRowCells + round * kRoundRows; }
  static KILN_INLINE uint32_t own_cell() { return threadIdx.x % Layout::kRowCells; }
  static KILN_INLINE bool has(int round) {
    return (round + 1) * kRoundRows <= Layout::kRows || own_row(round) < Layout::kRows;
  }
  static KILN_INLINE uint32_t place(uint32_t stage, int round) {
    return stage + Layout::place(own_row(0), own_cell()) + round * kRoundRows * Layout::kRowBytes;
  }

  static KILN_INLINE Mask taps_outside(const WindowAxis& axis, Index output) {
    Mask mask = 0;
#pragma unroll
    for (int tap = 0; tap < axis.kernel; ++tap) {
      const Index position = axis.position(output, tap);
      if ((axis.position(0, tap) < 0 && position < 0) ||
          (axis.position(axis.output - 1, tap) >= axis.input && position >= axis.input))
        mask |= Mask(1) << tap;
    }
    return mask;
  }

  /// Where an output's first tap is, and which of its taps are padding.
  static KILN_INLINE void locate(Index pixel, Index& offset, Mask& outside) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = loaded_columns();
    Index sample = pixel;
    const Index x = take_digit(sample, kX.output);
    const Index y = take_digit(sample, kY.output);
    offset = ((sample * kY.input + kY.position(y, 0)) * kX.input + kX.position(x, 0)) * Config::kPitch;
    outside = taps_outside(kY, y) | taps_outside(kX, x) << kY.kernel;
  }

  const Term* input_;
  /// A tile reads the channels of all the groups that its filters are in.
  int first_input_;
  uint32_t padding_;
  Index offsets_[kRounds];
  Mask outside_[kRounds];
  CellCopy<Config> copies_[kRounds];
};

/// A ring of Config::kStages stages, which all of a block's threads fill and read.
template <class Config>
class StageRing {
 public:
  /// Starts on the weights, which the previous kernel does not write.
  KILN_INLINE StageRing(const Arguments& arguments, Index first_pixel, int column_tile)
      : filters_(arguments, column_tile),
        pixels_(arguments, first_pixel, column_tile * Config::kTileColumns) {
#pragma unroll
    for (int step = 0; step < kFirstSteps; ++step) filters_.start(step, step * kStageBytes, true);
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) pixels_.pad(stage * kStageBytes);
  }

  KILN_INLINE void start_pixels() {
#pragma unroll
    for (int step = 0; step < kFirstSteps; ++step) {
      pixels_.start(step, step * kStageBytes, true);
      end_copy_group();
    }
  }

  KILN_INLINE void wait_for_first_step() {
    wait<kStages - 1>();
    if constexpr (kIsTuring && Config::kSteps > 1) start(1, 0);
  }

  /// The offset of the present step's stage.
  KILN_INLINE uint32_t stage() const { return stage_; }

  /// Waits for the step after this one, whose operands the caller has all loaded, and refills its stage.
  KILN_INLINE void leave(int step) {
    if constexpr (Config::kSteps > 1) {
      const uint32_t freed = stage_;
      stage_ = stage_ == (kStages - 1) * kStageBytes ? 0 : stage_ + kStageBytes;
      wait<kStages - 2>();
      if constexpr (Config::kSteps > kStages) start(step + kStages, freed);
      end_copy_group();
    }
  }

 private:
  static constexpr int kStages = Config::kStages;
  static constexpr int kStageBytes = Stage<Config>::kBytes;
  static constexpr int kFirstSteps = kIsTuring ? 1 : kStages;
  static_assert(kStages <= Config::kSteps && (kStages <= 2 || !kIsTuring));

  KILN_INLINE void start(int step, uint32_t stage) {
    pixels_.start(step, stage, step < Config::kSteps);
    filters_.start(step, stage, step < Config::kSteps);
  }

  /// Until the present stage is full, and only so many later steps are under way.
  template <int kPending>
  KILN_INLINE void wait() const {
    if constexpr (kIsTuring) {
      pixels_.land(stage_);
      filters_.land(stage_);
    } else {
      finish_copy_groups<kPending>();
    }
    __syncthreads();
  }

  FilterLoader<Config> filters_;
  PixelLoader<Config> pixels_;
  uint32_t stage_ = 0;
};

}  // namespace kiln::cuda
