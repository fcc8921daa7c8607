// A depthwise convolution on tensor cores, alone or with the 1x1 convolutions before and after it: up to a
// whole inverted residual block, whose wide tensors never leave shared memory. A block of threads has a tile
// of pixels. Its warps take the slices of channels in turn, and meet only before and after that.
#pragma once

#include "depthwise/expansion.cuh"
#include "depthwise/projection.cuh"
#include "depthwise/taps.cuh"

namespace kiln::cuda {

template <class Config, class BlockArguments>
class DepthwiseBlock {
 public:
  KILN_INLINE DepthwiseBlock(const BlockArguments& arguments, Cell* shared)
      : arguments_(arguments), shared_(shared), tile_(blockIdx.x), warp_(threadIdx.x / kWarpSize) {}

  KILN_INLINE void run() {
    let_next_kernel_start();
    // The last block of a tile may have fewer slices than warps.
    const int slice = math::min(tile_.first_slice + warp_, Config::kSlices - 1);
    taps_.load(depthwise(), slice);
    if constexpr (Config::kExpands) {
      expand_and_filter(slice);
    } else {
      fetch_and_filter();
    }
    if constexpr (Config::kProjects) project();
  }

 private:
  using Term = typename Config::Depthwise::Term;
  using Results = typename DepthwiseTaps<Config>::Results;
  static constexpr int kWarps = Config::kThreads / kWarpSize;
  static constexpr int kSliceCells = 2 * Config::kPlaneCells;

  KILN_INLINE const Operands& depthwise() const {
    if constexpr (Config::kProjects) return arguments_.earlier[Config::kExpands ? 1 : 0];
    return arguments_;
  }

  /// Calls work(slice, has_next) for each slice of this warp.
  template <class Work>
  KILN_INLINE void for_each_slice(const Work& work) const {
    const int end = math::min(tile_.first_slice + Config::kBlockSlices, Config::kSlices);
#pragma unroll 1
    for (int slice = tile_.first_slice + warp_; slice < end; slice += kWarps) {
      work(slice, Config::kBlockSlices > kWarps && slice + kWarps < end);
      if (Config::kBlockSlices <= kWarps) break;
    }
  }

  KILN_INLINE void fetch_and_filter() {
    wait_for_previous_kernel();
    fetch_patch(tile_, depthwise().inputs[kConvData], arguments_.batch, shared_);
    finish_cell_copies();
    __syncthreads();
    for_each_slice([&](int slice, bool has_next) {
      filter(shared_ + (slice - tile_.first_slice) * kSliceCells, slice, has_next);
    });
  }

  KILN_INLINE void expand_and_filter(int first_slice) {
    const Operands& operands = arguments_.earlier[0];
    Expansion<Config> expansion;
    expansion.load(operands, first_slice);
    const ExpansionSource<Config> source(tile_, shared_);
    wait_for_previous_kernel();
    source.fetch(operands.inputs[kConvData], arguments_.batch);
    source.write_places();
    Cell* planes = shared_ + warp_ * kSliceCells;
    if (source.has_padding()) {
#pragma unroll 1
      for (int i = lane_index(); i < kSliceCells; i += kWarpSize)
        planes[i] = zero_cell<Term>(operands.output);
    }
    finish_cell_copies();
    __syncthreads();
    for_each_slice([&](int slice, bool has_next) {
      expansion.apply(source, planes, operands.output);
      if (has_next) expansion.load(operands, slice + kWarps);
      __syncwarp();
      filter(planes, slice, has_next);
      __syncwarp();
    });
  }

  KILN_INLINE void filter(const Cell* planes, int slice, bool has_next) {
    const Results results = taps_.apply(planes, depthwise().output);
    if (has_next) taps_.load(depthwise(), slice + kWarps);
#pragma unroll
    for (int row = 0; row < Config::kStripHeight; ++row) {
      if constexpr (Config::kProjects) {
        Cell* cells = shared_ + Config::kResultsStart + (slice * Config::kStripHeight + row) * kWarpSize;
        store_vector(cells[lane_index()].words, results[row]);
      } else {
        store_row(results[row], slice, row);
      }
    }
  }

  /// Neighbouring lanes trade words, so that four of them write a whole sector of a pixel at once.
  KILN_INLINE void store_row(const Words<4>& words, int slice, int row) const {
    const Tensor<Config::kOutput> output(arguments_.output, arguments_.batch);
    const bool is_odd = lane_index() % 2 == 1;
    const int channel =
        (2 * kCellBytes * slice + (is_odd ? kCellBytes : 0) + lane_index() / 2 % 2 * 8) / int(sizeof(Term));
#pragma unroll
    for (int pixel = 0; pixel < 2; ++pixel) {
      const uint32_t traded = __shfl_xor_sync(~0U, is_odd ? words[pixel] : words[2 + pixel], 1);
      const Words<2> run = {is_odd ? traded : words[pixel], is_odd ? words[2 + pixel] : traded};
      const auto at = tile_.output(row, pixel);
      Term* to =
          &output[output.offset(tile_.sample, channel, 0, at.y - row, at.x)] + row * output.stride(kHeight);
      if (at.exists && channel < Config::kChannels) store_vector(reinterpret_cast<uint32_t*>(to), run);
    }
  }

  KILN_INLINE void project() const {
    constexpr int kTasks = Projection<Config>::kTasks;
    Projection<Config> projection;
    if (warp_ < kTasks) projection.prepare(tile_, arguments_, warp_);
    __syncthreads();
#pragma unroll 1
    for (int task = warp_; task < kTasks; task += kWarps) {
      projection.apply(tile_, arguments_, shared_ + Config::kResultsStart);
      if (kTasks <= kWarps) break;
      if (task + kWarps < kTasks) projection.prepare(tile_, arguments_, task + kWarps);
    }
  }

  const BlockArguments& arguments_;
  Cell* shared_;
  BlockTile<Config> tile_;
  int warp_;
  DepthwiseTaps<Config> taps_;
};

template <class Config, class BlockArguments>
KILN_INLINE void depthwise_block(const BlockArguments& arguments) {
  extern __shared__ Cell cells[];
  DepthwiseBlock<Config, BlockArguments>(arguments, cells).run();
}

}  // namespace kiln::cuda
