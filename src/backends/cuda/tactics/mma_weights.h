// The tables of an mma.sync convolution: its packed weights, and each filter's scale and bias.
#pragma once

#include "backends/cuda/tactics/mma.h"

namespace kiln::cuda::mma {

/// For each tile of columns, the weights are a run of slices, each as Fragments::load_filters() reads it.
struct WeightOrder {
  int64_t tile_columns;
  /// WarpTile::lanes().
  int64_t lanes;
  int64_t slices;
  /// The channels that a tile reads, from first_input() on.
  int64_t channels;
  /// Whether a thread has 8 adjacent bytes of a slice, rather than 4 of each half as from ldmatrix.
  bool has_adjacent_words;
  /// Where in the sum one of those channels under a tap is. The taps of a second pass count on from the
  /// first's.
  std::function<int64_t(int64_t channel, int64_t tap)> term;
};

/// The first channel that the tile which starts with this filter reads: on 16 bytes, at or before its group.
int64_t first_input(const ConvProblem& conv, int64_t first_filter, int64_t term_bytes);

/// For Kernel::pack.
std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order);

}  // namespace kiln::cuda::mma
