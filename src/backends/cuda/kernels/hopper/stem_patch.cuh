// The input of a first layer's tile, from the caller's tensor in any type and layout to shared memory.
//
// The patch is a grid of cells of 16 bytes. A cell has the pixels of one step to the right, of as many rows
// as fit. So what a part of the filter sees for neighbouring outputs are neighbouring cells, and those are
// the rows of an unswizzled wgmma operand.
#pragma once

#include "hopper/async.cuh"
#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// A thread has a run of cells, one below the other. Its pixels wait in registers, unconverted, so that their
/// loads overlap the previous tile's work.
template <class Config>
class StemPatch {
 public:
  static constexpr int kCellBytes = 16;
  static constexpr int kPitch = Config::kPatchColumns * kCellBytes;
  static constexpr int kBytes = Config::kPatchRows * kPitch;

  /// `rounded` has the scale of the convolution's input, if that is INT8.
  KILN_INLINE StemPatch(const Address& input, const Address& rounded, int batch)
      : input_(input, batch), rounded_(rounded) {}

  /// For the tile that starts at this output of the convolution.
  KILN_INLINE void fetch(int sample, int first_y, int first_x) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    const Index top = kY.position(first_y, 0) + own_row() * Config::kCellStep;
    const Index left = kX.position(first_x, 0) - Config::kPatchMargin + own_column() * kCellWidth;
    const Element* corner = &input_[input_.offset(sample, 0, 0, top, left)];
    const Index end = math::min<Index>(kY.input, kY.position(first_y, 0) + kPatchLines);
    // One unsigned comparison then tells whether a line exists.
    const uint32_t lines = math::max<Index>(end, 0);
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
#pragma unroll
      for (int i = 0; i < kLoadsInLine; ++i) {
        const int x = column_of(i * kLoadLanes);
        const Element* source = corner + input_.offset(0, channel_of(i * kLoadLanes), 0, line, x);
        const bool exists = uint32_t(top + line) < lines && kX.contains(left + x);
        loads_[line][i] = exists ? *reinterpret_cast<const Load*>(source) : padding();
      }
    }
  }

  KILN_INLINE void publish(SharedAddress patch) const {
    Line lines[kLines];
#pragma unroll
    for (int line = 0; line < kLines; ++line) lines[line] = terms_of(line);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      Array<Line, kCellBytes / sizeof(Line)> cell = {};
#pragma unroll
      for (int line = 0; line < Config::kCellHeight; ++line) cell[line] = lines[i * Config::kCellStep + line];
      const SharedAddress place = patch + own_row() * kPitch + own_column() * kCellBytes + i * kPitch;
      if (own_row() + i < Config::kPatchRows) store_vector(shared_pointer<Line>(place), cell);
    }
  }

 private:
  using Input = Tensor<Config::kInput>;
  using Element = typename Input::Element;
  using Term = typename Config::Term;
  /// One row of a cell: its pixels in turn, then padding.
  using Line = Array<Term, Config::kLineTerms>;
  static constexpr int kLoadLanes = Config::kLoadLanes;
  using Load = Block<kLoadLanes * sizeof(Element)>;

  static constexpr int kChannels = Config::kInputs;
  static constexpr int kCellWidth = Config::kWidthAxis.stride;
  static constexpr int kLoadsInLine = kCellWidth * kChannels / kLoadLanes;
  static constexpr int kRun = ceil_div(Config::kPatchRows, kWarpgroupSize / Config::kPatchColumns);
  static constexpr int kLines = (kRun - 1) * Config::kCellStep + Config::kCellHeight;
  static constexpr int kPatchLines = (Config::kPatchRows - 1) * Config::kCellStep + Config::kCellHeight;

  static KILN_INLINE int own_row() { return threadIdx.x / Config::kPatchColumns * kRun; }
  static KILN_INLINE int own_column() { return threadIdx.x % Config::kPatchColumns; }

  // Of a line's elements, in the order of the input's memory.
  static KILN_INLINE int column_of(int i) { return Config::kInputIsPlanar ? i % kCellWidth : i / kChannels; }
  static KILN_INLINE int channel_of(int i) { return Config::kInputIsPlanar ? i / kCellWidth : i % kChannels; }

  KILN_INLINE Load padding() const {
    const auto zeros = splat<kLoadLanes>(input_.zero());
    Load load;
    memcpy(&load, &zeros, sizeof(load));
    return load;
  }

  KILN_INLINE Line terms_of(int line) const {
    Array<Element, kCellWidth * kChannels> loaded;
    memcpy(&loaded, loads_[line], sizeof(loaded));
    Array<Element, Config::kLineTerms> stored = {};
#pragma unroll
    for (int i = 0; i < kCellWidth * kChannels; ++i)
      stored[column_of(i) * kChannels + channel_of(i)] = loaded[i];
    if constexpr (Config::kRoundsInput) {
      return as_terms(quantize(convert<float>(stored), rounded_));
    } else {
      return as_terms(stored);
    }
  }

  template <class Stored>
  KILN_INLINE Line as_terms(const Array<Stored, Config::kLineTerms>& stored) const {
    if constexpr (kIsSame<Stored, Quantized> && kIsSame<Term, Half>) {
      return convert<Half>(steps_of(stored, rounded_.zero_point));
    } else {
      return convert<Term>(stored);
    }
  }

  Input input_;
  const Address& rounded_;
  Load loads_[kLines][kLoadsInLine];
};

}  // namespace kiln::cuda
