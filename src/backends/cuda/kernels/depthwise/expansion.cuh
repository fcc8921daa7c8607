// The 1x1 convolution before a depthwise one. A warp computes the patch of its slice, halo included.
#pragma once

#include "depthwise/patch.cuh"

namespace kiln::cuda {

/// The input's pixels in shared memory: a rectangle inside the image that covers the patch, less its padding.
/// A table says where each one's result belongs in a plane of the patch.
template <class Config>
class ExpansionSource {
  using Tile = BlockTile<Config>;
  using Term = typename Config::Expansion::Term;
  static constexpr int kImageWidth = Config::kWidthAxis.input;
  static constexpr int kImageHeight = Config::kHeightAxis.input;
  static constexpr int kColumns = Tile::kPatchWidth < kImageWidth ? Tile::kPatchWidth : kImageWidth;
  static constexpr int kRows = Tile::kPatchHeight < kImageHeight ? Tile::kPatchHeight : kImageHeight;

 public:
  /// Of 16 pixels.
  static constexpr int kGroups = ceil_div(kColumns * kRows, 16);
  /// An odd number keeps the pixels off each other's banks.
  static constexpr int kPixelCells = Config::kInputPlanes | 1;

  KILN_INLINE ExpansionSource(const Tile& tile, Cell* shared)
      : tile_(tile),
        left_(math::max(0, math::min(tile.left(), kImageWidth - kColumns))),
        top_(math::max(0, math::min(tile.top(), kImageHeight - kRows))),
        planes_(shared + Config::kSourceStart),
        places_(reinterpret_cast<int*>(shared + Config::kPlacesStart)) {}

  KILN_INLINE bool has_padding() const {
    return left_ != tile_.left() || top_ != tile_.top() || kColumns < Tile::kPatchWidth ||
           kRows < Tile::kPatchHeight;
  }

  /// Pixels that are not in the patch go to a spare cell.
  KILN_INLINE void write_places() const {
    for (uint32_t pixel = threadIdx.x; pixel < 16 * kGroups; pixel += Config::kThreads) {
      const uint32_t column = pixel % kColumns + left_ - tile_.left();
      const uint32_t row = pixel / kColumns + top_ - tile_.top();
      const bool is_used = pixel < kColumns * kRows && column < Tile::kPatchWidth && row < Tile::kPatchHeight;
      places_[pixel / 16 * 16 + pixel % 8 * 2 + pixel / 8 % 2] =
          kCellBytes * (is_used ? Tile::cell(row, column) : Config::kPlaneCells - 1);
    }
  }

  KILN_INLINE void fetch(const Address& operand, int batch) const {
    constexpr uint32_t kPlanes = Config::kInputPlanes;
    const Tensor<Config::kInput> input(operand, batch);
    for (uint32_t i = threadIdx.x; i < kColumns * kPlanes; i += Config::kThreads) {
      const Term* from = &input[input.offset(tile_.sample, i % kPlanes * (kCellBytes / sizeof(Term)), 0, top_,
                                             left_ + i / kPlanes)];
      Cell* to = planes_ + i / kPlanes * kPixelCells + i % kPlanes;
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        start_cell_copy(to + row * kColumns * kPixelCells, from + row * input.stride(kHeight));
    }
  }

  /// kCount planes of a group, as the left operand of a tensor core.
  template <int kCount>
  KILN_INLINE Words<2 * kCount> terms(int group, int first_plane) const {
    const int plane = first_plane + lane_index() / 16 % kCount;
    return load_matrices<2 * kCount>(planes_ + (16 * group + lane_index() % 16) * kPixelCells + plane);
  }
  /// In bytes, for this thread's two pixels.
  KILN_INLINE Array<int, 2> places(int group) const {
    return load_vector<2>(places_ + 16 * group + lane_index() / 4 * 2);
  }

 private:
  const Tile& tile_;
  int left_;
  int top_;
  Cell* planes_;
  int* places_;
};

/// One warp's filters for a slice.
template <class Config>
class Expansion {
 public:
  using Source = ExpansionSource<Config>;

  KILN_INLINE void load(const Operands& operands, int slice) {
#pragma unroll
    for (int i = 0; i < kSteps * kLanes / 4; ++i) {
      weights_[i] = table_vector<4, uint32_t>(operands.tables[kWeightTable],
                                              (slice * kSteps * kLanes / 4 + i) * kWarpSize + lane_index());
    }
    rounding_.load(operands, slice);
  }

  /// Once for each load(). It leaves the padding of `planes` as it is.
  KILN_INLINE void apply(const Source& source, Cell* planes, const Address& output) {
    // Several groups at a time hide the latency of the tensor cores.
    constexpr int kTogether = 16 / kLanes;
    constexpr int kRest = Source::kGroups % kTogether;
    char* words = reinterpret_cast<char*>(planes + lane_index() / 2 % 2 * Config::kPlaneCells) +
                  lane_index() % 2 * (kCellBytes / 2);
    rounding_.aim_at(output);
#pragma unroll 1
    for (int group = 0; group < Source::kGroups - kRest; group += kTogether)
      expand<kTogether>(source, group, words);
    if constexpr (kRest > 0) expand<kRest>(source, Source::kGroups - kRest, words);
  }

 private:
  using Part = typename Config::Expansion;
  static constexpr int kLanes = 8 / sizeof(typename Part::Term);
  static constexpr int kSteps = ceil_div(Config::kInputPlanes, 2);
  using Sums = PixelSums<typename Part::Sum, kLanes>;

  template <int kCount>
  KILN_INLINE void add_step(Sums& sums, const Source& source, int group, int step) const {
    const Words<2 * kCount> terms = source.template terms<kCount>(group, 2 * step);
#pragma unroll
    for (int matrix = 0; matrix < kLanes / 2; ++matrix) {
      Words<kCount> weights;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        weights[i] = weights_[step * kLanes / 4 + matrix / 2][matrix % 2 * 2 + i];
      multiply_add(sums[matrix], terms, weights);
    }
  }

  template <int kGroups>
  KILN_INLINE void expand(const Source& source, int first_group, char* words) const {
    Array<Sums, kGroups> sums = splat<kGroups>(rounding_.first_sums());
    Array<int, 2> places[kGroups];
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      places[i] = source.places(first_group + i);
#pragma unroll
      for (int step = 0; step < Config::kInputPlanes / 2; ++step)
        add_step<2>(sums[i], source, first_group + i, step);
      if constexpr (Config::kInputPlanes % 2 == 1) add_step<1>(sums[i], source, first_group + i, kSteps - 1);
    }
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i)
      store_vector(reinterpret_cast<uint32_t*>(words + places[i / 2][i % 2]),
                   rounding_.stored(sums[i / 2], i % 2));
  }

  Words<4> weights_[kSteps * kLanes / 4];
  Rounding<Part, kLanes> rounding_;
};

}  // namespace kiln::cuda
