// How kernels/hopper/gemm_conv.cuh would run a convolution, or a chain of two, with one shape of tile.
#pragma once

#include "backends/cuda/tactics/hopper.h"

namespace kiln::cuda::hopper {

struct GemmTile {
  /// Of one team.
  int warpgroups = 1;
  int64_t row_blocks = 1;
  int64_t columns = 0;
  int resident_blocks = 1;
  int teams = 1;
  int splits = 1;

  int64_t rows() const { return warpgroups * row_blocks * kMmaRows; }
  int groups() const { return teams * warpgroups; }
  /// Of each thread, when the kernel starts.
  int64_t registers() const;
  /// Whether the producer has a whole warpgroup, so that it can hand registers to the others.
  bool moves_registers() const;
  int threads() const { return groups() * kWarpgroupSize + (moves_registers() ? kWarpgroupSize : kWarpSize); }
};

/// One convolution's steps.
struct GemmProduct {
  ConvProblem conv;
  GroupTile group;
  int64_t term_bytes;
  int64_t passes;
  bool is_pointwise = conv.geometry.height().is_pointwise() && conv.geometry.width().is_pointwise();
  bool input_is_staged = false;
  int64_t step_bytes = 0;
  int64_t steps_per_tap = 0;
  int64_t stage_bytes = 0;

  /// `staged_input` is the tile that holds its input, if one does.
  GemmProduct(const Step& step, const GemmTile& tile, int64_t columns,
              const GroupTile* staged_input = nullptr);

  int64_t step_channels() const { return step_bytes / term_bytes; }
  int64_t steps() const { return passes * conv.geometry.taps() * steps_per_tap; }
  int64_t column_tiles() const { return ceil_div(conv.outputs, group.columns); }
  /// The first input channel that the column tile of this filter loads. It is on 16 bytes.
  int64_t first_input(int64_t filter) const;
};

struct GemmSchedule {
  GemmTile tile;
  /// The first part of a chain. Unless it is the input of `main`, it is its skip.
  std::optional<GemmProduct> first;
  GemmProduct main;
  int64_t stage_bytes = 0;
  int64_t stages = 0;
  int64_t shared_bytes = 0;

  /// Nothing if the kernel cannot run the step so, or is sure to be slow at it.
  static std::optional<GemmSchedule> of(const Step& step, const GemmTile& tile, const Target& target);

  int64_t tiles(int64_t batch) const {
    return ceil_div(main.conv.pixels.at(batch), tile.rows()) *
           (main.input_is_staged ? 1 : main.column_tiles());
  }
  /// The products of `main` in each tile.
  int64_t main_products() const { return main.input_is_staged ? main.column_tiles() : 1; }
};

double estimate(const GemmSchedule& schedule, const Step& step, const Target& target);

std::string name_of(const GemmTile& tile);
/// Adds the constants of gemm_conv() for a step that the tile can run, and makes the kernel.
Kernel finish_gemm_conv(KernelWriter& writer, const Step& step, const GemmTile& tile, const Target& target);

}  // namespace kiln::cuda::hopper
