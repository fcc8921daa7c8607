// A convolution as an implicit matrix product with mma.sync: a row is an output pixel and a column a filter.
// A block computes one tile. Its warps divide the rows, the columns and, in small tiles, each step's terms.
#pragma once

#include "mma/epilogue.cuh"
#include "mma/stages.cuh"

namespace kiln::cuda {

/// A warp's place in its block.
template <class Config>
struct WarpPlace {
  static constexpr int kRowWarps = Config::kTileRows / WarpTile<Config>::kRows;
  static constexpr int kColumnWarps = Config::kTileColumns / WarpTile<Config>::kColumns;
  static constexpr int kWarps = kRowWarps * kColumnWarps;

  static KILN_INLINE int first_row() { return warp_index() % kRowWarps * WarpTile<Config>::kRows; }
  static KILN_INLINE int first_column() {
    return warp_index() / kRowWarps % kColumnWarps * WarpTile<Config>::kColumns;
  }
  /// Which share of the terms it has.
  static KILN_INLINE int split() { return Config::kSplits > 1 ? warp_index() / kWarps : 0; }
};

/// Loads a warp's slices from a stage.
template <class Config>
class SliceReader {
 public:
  static constexpr int kTapSlices = Config::kStepBytes / kSliceBytes / Config::kSplits;
  static constexpr int kSlices = Config::kTapsInStep * kTapSlices;

  KILN_INLINE explicit SliceReader(Index first_pixel)
      : filters_(Layout::kFiltersStart + Place::split() * kTapSlices * kFilterSliceBytes +
                 Place::first_column() * kSliceBytes + lane_index() * kCellBytes) {
    constexpr WindowAxis kX = Config::kWidthAxis;
    // For ldmatrix, each thread names one row of one half of the slice.
    const int first_row = Place::first_row() + lane_index() % kBlockRows;
    const int cell = Place::split() * kTapSlices * 2 + lane_index() / kBlockRows;
#pragma unroll
    for (int block = 0; block < Config::kRowBlocks; ++block) {
      Index pixel = first_pixel + first_row + block * kBlockRows;
      const Index x = take_digit(pixel, kX.output);
#pragma unroll
      for (int tap = 0; tap < Config::kTapsInStep; ++tap) {
        uint32_t& place = places_[tap][block];
        place = Layout::place(first_row + tap * kX.dilation, cell) + block * kBlockRows * Layout::kRowBytes;
        if constexpr (Layout::kSharesTaps) {
          // In the same bank, so that there is still no conflict.
          if (kX.position(0, tap) != 0 && !kX.contains(kX.position(x, tap)))
            place = Layout::kPaddingStart + place % Layout::kPaddingBytes;
        }
      }
    }
  }

  KILN_INLINE Fragments<Config> read(uint32_t stage, int slice) const {
    const int tap = slice / kTapSlices;
    const int within = slice % kTapSlices;
    Fragments<Config> terms;
#pragma unroll
    for (int block = 0; block < Config::kRowBlocks; ++block) {
      // Where the blocks are evenly spaced, saying so spares the registers of their addresses.
      const uint32_t place = Layout::kSharesTaps ? places_[tap][block] ^ within * kSliceBytes
                                                 : (places_[0][0] ^ within * kSliceBytes) +
                                                       block * kBlockRows * Layout::kRowBytes;
      terms.pixels[block] = load_matrices<4>(shared_memory() + stage + place);
      if constexpr (kIsSame<typename Config::Term, float>) {
#pragma unroll
        for (uint32_t& word : terms.pixels[block].items) word = round_to_tf32(word);
      }
    }
    terms.load_filters(shared_memory() + stage + filters_ +
                       (tap * kTapSlices * Config::kSplits + within) * kFilterSliceBytes);
    return terms;
  }

 private:
  using Layout = Stage<Config>;
  using Place = WarpPlace<Config>;
  static constexpr int kFilterSliceBytes = Config::kTileColumns * kSliceBytes;

  uint32_t filters_;
  uint32_t places_[Config::kTapsInStep][Config::kRowBlocks];
};

/// Adds the other splits' sums to those of the first, always in the same order.
template <class Config>
KILN_INLINE void gather_splits(WarpTile<Config>& tile) {
  using Place = WarpPlace<Config>;
  constexpr int kBlocks = Config::kRowBlocks * Config::kColumnBlocks;
  const auto sums = [&](int block) -> auto& {
    return tile.sums[block / Config::kColumnBlocks][block % Config::kColumnBlocks];
  };
  const auto place = [](int warp, int block) {
    const int cell = ((warp - Place::kWarps) * kBlocks + block) * kWarpSize + lane_index();
    return reinterpret_cast<typename Config::Sum*>(shared_memory() + cell * kCellBytes);
  };
  __syncthreads();
  if (Place::split() > 0) {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) store_vector(place(warp_index(), block), sums(block));
  }
  __syncthreads();
  if (Place::split() > 0) return;
#pragma unroll
  for (int split = 1; split < Config::kSplits; ++split) {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const auto other = load_vector<4>(place(warp_index() + split * Place::kWarps, block));
#pragma unroll
      for (int i = 0; i < 4; ++i) sums(block)[i] += other[i];
    }
  }
}

template <class Config>
KILN_INLINE void mma_conv(const Arguments& arguments) {
  using Place = WarpPlace<Config>;
  using Reader = SliceReader<Config>;
  // Neighbouring blocks share their pixels, which then come from memory only once.
  Index row_tile = blockIdx.x;
  const int column_tile = take_digit(row_tile, ceil_div(Config::kOutputs, Config::kTileColumns));
  const Index first_pixel = row_tile * Config::kTileRows;
  const auto pixel_of = [&](int row) {
    OutputPixel at = {0, 0, first_pixel + Place::first_row() + row};
    at.exists = at.x < Extent(Config::kPixels).at(arguments.batch);
    if constexpr (!Config::kHasEvenPixels) {
      at.sample = at.x;
      at.x = take_digit(at.sample, Config::kWidthAxis.output);
      at.y = take_digit(at.sample, Config::kHeightAxis.output);
    }
    return at;
  };

  let_next_kernel_start();
  StageRing<Config> ring(arguments, first_pixel, column_tile);
  WarpEpilogue<Config, decltype(pixel_of)> epilogue(
      arguments, pixel_of, column_tile * Config::kTileColumns + Place::first_column());
  const Reader reader(first_pixel);
  wait_for_previous_kernel();
  ring.start_pixels();
  if (Place::split() == 0) epilogue.prepare();
  ring.wait_for_first_step();

  // Each slice is loaded while the one before it is multiplied.
  WarpTile<Config> tile;
  Fragments<Config> terms = reader.read(ring.stage(), 0);
#pragma unroll 1
  for (int step = 0; step < Config::kSteps; ++step) {
#pragma unroll
    for (int slice = 1; slice <= Reader::kSlices; ++slice) {
      if (slice == Reader::kSlices) ring.leave(step);
      const bool has_next = slice < Reader::kSlices || Config::kSteps > 1;
      const Fragments<Config> next = has_next ? reader.read(ring.stage(), slice % Reader::kSlices) : terms;
      tile.add(terms);
      terms = next;
    }
  }
  if constexpr (Config::kSplits > 1) gather_splits(tile);
  if (Place::split() == 0) epilogue.write(tile);
}

}  // namespace kiln::cuda
