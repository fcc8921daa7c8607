// A network's first convolution with mma.sync, straight from the caller's tensor in any type and layout.
// A block converts its tile's patch into shared memory, with four channels to a pixel. The terms are those
// pixels, tap after tap; each thread picks its 8 bytes of a slice from wherever they are in the patch.
// The few weights stay in the L1 cache.
#pragma once

#include "mma/epilogue.cuh"

namespace kiln::cuda {

template <class Config>
class StemPixels {
 public:
  /// Of the tile. Each of its rows is one block of rows of the product.
  static constexpr int kOutputColumns = kBlockRows;
  static constexpr int kOutputRows = Config::kTileHeight;

  /// With Config::kQuantizes, `source` is the input of the rounding whose result is `link`.
  static KILN_INLINE void stage(const Address& source, const Address& link, int batch,
                                const OutputPixel& corner) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    constexpr int kRounds = ceil_div(kPixels, Config::kThreads);
    using Input = Tensor<Config::kInput>;
    using Element = typename Input::Element;
    const Input input(source, batch);
    // All loads are under way before the first is used.
    Array<Element, Config::kInputs> loaded[kRounds];
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      const uint32_t pixel = threadIdx.x + i * Config::kThreads;
      const Index y = kY.position(corner.y, 0) + pixel / kColumns;
      const Index x = kX.position(corner.x, 0) + pixel % kColumns;
      const bool exists = has(i) && kY.contains(y) && kX.contains(x);
      loaded[i] = input.template load<Element, Config::kInputs>(input.offset(corner.sample, 0, 0, y, x),
                                                                exists ? Config::kInputs : 0);
    }
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      Array<Element, kChannels> pixel = splat<kChannels>(input.zero());
#pragma unroll
      for (int c = 0; c < Config::kInputs; ++c) pixel[c] = loaded[i][c];
      Term* place =
          reinterpret_cast<Term*>(shared_memory()) + (threadIdx.x + i * Config::kThreads) * kChannels;
      if (has(i)) store_vector(place, as_terms(pixel, source, link));
    }
  }

  static KILN_INLINE void read(int first_row, int slice, Fragments<Config>& terms) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    constexpr int kLoadWords = kPixelBytes < 8 ? 1 : 2;
    const char* first =
        shared_memory() + (first_row * kY.stride * kColumns + lane_index() / 4 * kX.stride) * kPixelBytes;
#pragma unroll
    for (int word = 0; word < 2; word += kLoadWords) {
      const uint32_t byte = slice * kSliceBytes + lane_index() % 4 * 8 + word * 4;
      // The weights beyond the last tap are 0.
      const uint32_t tap = min(byte / kPixelBytes, uint32_t(kY.kernel * kX.kernel - 1));
      const int y = tap / uint32_t(kX.kernel) * kY.dilation;
      const int x = tap % uint32_t(kX.kernel) * kX.dilation;
      const char* own = first + (y * kColumns + x) * kPixelBytes + byte % kPixelBytes;
#pragma unroll
      for (int i = 0; i < 2 * Config::kRowBlocks; ++i) {
        const auto words = load_vector<kLoadWords>(reinterpret_cast<const uint32_t*>(
            own + (i / 2 * kY.stride * kColumns + i % 2 * 8 * kX.stride) * kPixelBytes));
#pragma unroll
        for (int j = 0; j < kLoadWords; ++j) terms.pixels[i / 2][(word + j) * 2 + i % 2] = words[j];
      }
    }
  }

 private:
  using Term = typename Config::Term;
  static constexpr int kChannels = 4;
  static constexpr int kPixelBytes = kChannels * sizeof(Term);
  static constexpr int kColumns =
      (kOutputColumns - 1) * Config::kWidthAxis.stride + Config::kWidthAxis.span();
  static constexpr int kRows = (kOutputRows - 1) * Config::kHeightAxis.stride + Config::kHeightAxis.span();
  static constexpr int kPixels = kRows * kColumns;

  static KILN_INLINE bool has(int round) {
    return (round + 1) * Config::kThreads <= kPixels || threadIdx.x + round * Config::kThreads < kPixels;
  }

  template <class Element>
  static KILN_INLINE Array<Term, kChannels> as_terms(const Array<Element, kChannels>& pixel,
                                                     const Address& source, const Address& link) {
    if constexpr (kIsSame<Element, Quantized> && (Config::kQuantizes || !kIsSame<Term, Quantized>)) {
      return as_terms(dequantize(pixel, source), source, link);
    } else if constexpr (Config::kQuantizes) {
      return quantize(convert<float>(pixel), link);
    } else {
      Array<Term, kChannels> terms = convert<Term>(pixel);
      if constexpr (kIsSame<Term, float>) {
#pragma unroll
        for (float& term : terms.items) term = __uint_as_float(round_to_tf32(__float_as_uint(term)));
      }
      return terms;
    }
  }
};

template <class Config>
KILN_INLINE void mma_stem(const auto& arguments) {
  using Patch = StemPixels<Config>;
  constexpr WindowAxis kY = Config::kHeightAxis;
  constexpr WindowAxis kX = Config::kWidthAxis;
  constexpr int kFilterSliceBytes = Config::kTileColumns * kSliceBytes;
  constexpr int kSlices = Config::kPasses * Config::kPassSlices;
  static_assert(!Config::kHasSkip);
  OutputPixel corner = {Index(blockIdx.x)};
  const int column_tile = take_digit(corner.sample, ceil_div(Config::kOutputs, Config::kTileColumns));
  corner.x = take_digit(corner.sample, ceil_div(kX.output, Patch::kOutputColumns)) * Patch::kOutputColumns;
  corner.y = take_digit(corner.sample, ceil_div(kY.output, Patch::kOutputRows)) * Patch::kOutputRows;
  int first_row = warp_index() * Config::kRowBlocks;
  const auto pixel_of = [&](int row) {
    const Index y = corner.y + first_row + row / kBlockRows;
    const Index x = corner.x + row % kBlockRows;
    return OutputPixel{corner.sample, y, x, y < Config::kHeightAxis.output && x < Config::kWidthAxis.output};
  };

  let_next_kernel_start();
  const char* filters = static_cast<const char*>(as_global(arguments.tables[kWeightTable])) +
                        column_tile * kSlices * kFilterSliceBytes;
  for (int byte = threadIdx.x * kLineBytes; byte < kSlices * kFilterSliceBytes;
       byte += Config::kThreads * kLineBytes)
    prefetch_to_l1(filters + byte);
  WarpEpilogue<Config, decltype(pixel_of)> epilogue(arguments, pixel_of, column_tile * Config::kTileColumns);
  wait_for_previous_kernel();
  const Address& data = arguments.inputs[kConvData];
  if constexpr (Config::kQuantizes) {
    Patch::stage(arguments.earlier[0].inputs[0], data, arguments.batch, corner);
  } else {
    Patch::stage(data, data, arguments.batch, corner);
  }
  __syncthreads();

  const auto read = [&](int slice) {
    Fragments<Config> terms;
    terms.load_filters(filters + slice * kFilterSliceBytes + lane_index() * kCellBytes);
    Patch::read(first_row, slice % Config::kPassSlices, terms);
    return terms;
  };
#pragma unroll 1
  for (; first_row < Patch::kOutputRows && corner.y + first_row < kY.output;
       first_row += Config::kThreads / kWarpSize * Config::kRowBlocks) {
    WarpTile<Config> tile;
    Fragments<Config> terms = read(0);
#pragma unroll 2
    for (int slice = 1; slice < kSlices; ++slice) {
      const Fragments<Config> next = read(slice);
      tile.add(terms);
      terms = next;
    }
    tile.add(terms);
    epilogue.write(tile);
  }
}

}  // namespace kiln::cuda
