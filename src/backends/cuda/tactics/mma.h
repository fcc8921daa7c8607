// What the mma.sync convolutions share: their operands, their epilogue, and the cards that they run on.
#pragma once

#include "backends/cuda/tactics/quantized_filters.h"
#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda::mma {

// As in kernels/mma/warp_tile.cuh.
constexpr int kWarpSize = 32;
constexpr int64_t kBlockRows = 16;
constexpr int64_t kBlockColumns = 8;
constexpr int64_t kSliceBytes = 32;

/// A GPU, and the types that the family multiplies on it.
struct Card : Target {
  MmaTypes types;

  /// It has smaller instructions, and no asynchronous copies.
  bool is_turing() const { return architecture < 80; }
  /// The shared memory that each of so many blocks on one multiprocessor can have.
  int64_t shared_budget(int64_t resident_blocks) const;
  /// How many blocks fit on a multiprocessor, if each thread needs so many registers.
  int64_t blocks_that_fit(int threads, int64_t registers) const;
  /// On a multiprocessor's tensor cores, for so many sums of so many bytes of terms.
  double product_cycles(int64_t sums, int64_t bytes) const;
};

/// The outputs that one warp computes.
struct WarpTile {
  int64_t rows;
  int64_t columns;

  int64_t sum_registers() const { return rows * columns / kWarpSize; }
  /// Of one slice.
  int64_t fragment_bytes() const { return (rows + columns) * kSliceBytes; }
  /// For the sums and two slices.
  int64_t registers() const { return sum_registers() + 2 * fragment_bytes() / kWarpSize / 4; }
  /// The neighbouring channels that a thread stores at once.
  int64_t lanes(const Step& step) const;
  /// Those that hold the whole skip while the sums are computed; 0 if that would take too many.
  int64_t skip_registers(const Step& step) const;
};

inline DataType term_type(const Step& step) { return step.inputs[Conv::kWeights].type; }
inline int64_t term_bytes(const Step& step) { return size_of(term_type(step)); }

/// The step's sizes, if it is a convolution of a type that the card multiplies.
std::optional<ConvProblem> problem_of(const Step& step, const Card& card);

/// Channels-last, with each pixel on 16 bytes.
Need pixels_of(DataType type);
Offer make_offer(const Step& step, double microseconds, const Need& input);

/// What a multiprocessor spends on each output's epilogue.
double epilogue_cycles(const Step& step);
/// The time of several things that overlap: near the longest, and more where they are alike.
double overlapped(std::initializer_list<double> times);

/// The constants that kernels/mma/epilogue.cuh needs. With `flattens`, kHasEvenPixels says whether the output
/// and the skip are addressed as one long row of pixels.
void write_common(KernelWriter& writer, const Step& step, const WarpTile& warp, int64_t tile_columns,
                  bool flattens);

}  // namespace kiln::cuda::mma
