// How kernels/depthwise/block.cuh shares out a step.
#pragma once

#include "backends/cuda/backend.h"
#include "backends/cuda/tactics/conv_problem.h"

namespace kiln::cuda::depthwise {

/// As in the kernel: the bytes of a pixel in one plane, and the pixels that a tensor core takes at once.
constexpr int64_t kCellBytes = 16;
constexpr int64_t kStrips = 16;
constexpr int64_t kLanesInWarp = 32;

/// Which 1x1 convolutions share the kernel.
struct Form {
  bool expands = false;
  bool projects = false;
};

/// The largest that a block takes. An image is cut into equal ones.
struct Tile {
  int64_t height;
  /// 8 or 16.
  int64_t width;
};

/// The convolutions of a step. It must outlive this.
struct Parts {
  const Step* expansion;
  const Step& filter;
  const Step* projection;

  Parts(const Step& step, Form form)
      : expansion(form.expands ? step.parts.data() : nullptr),
        filter(step.all_parts()[form.expands ? 1 : 0]),
        projection(form.projects ? &step.parts.back() : nullptr) {}

  /// FP16 or INT8.
  DataType terms() const { return filter.inputs[Conv::kWeights].type; }
  int64_t cell_channels() const { return kCellBytes / static_cast<int64_t>(size_of(terms())); }
};

/// Whether it only limits a number to a range.
bool is_clamp(const Activation& activation);

struct Schedule {
  Form form;
  /// The depthwise one.
  ConvProblem conv;
  int64_t slices;
  int64_t input_planes;

  int64_t tile_width;
  int64_t bands;
  int64_t strip_height;
  int64_t patch_width;
  int64_t patch_height;
  /// Of 16 pixels, that are expanded.
  int64_t source_groups = 0;

  int64_t warps = 0;
  int64_t block_slices = 0;
  /// One warp's share of the projection: a run of 4 * lanes filters, on these rows of the strips.
  int64_t projection_lanes = 0;
  int64_t projection_runs = 0;
  int64_t projection_rows = 0;

  // Shared memory, in cells. It starts with the planes of the patch.
  int64_t plane_cells = 0;
  int64_t pixel_cells = 0;
  int64_t source_start = 0;
  int64_t places_start = 0;
  int64_t results_start = 0;
  int64_t cells = 0;

  Schedule(const Step& step, Form form, const Tile& tile);

  /// Sets all that depends on the number of warps.
  void share_among(int64_t warp_count);
  int64_t blocks(int64_t batch) const;
};

/// Nothing if a multiprocessor has too few registers or too little shared memory.
std::optional<double> estimate(const Schedule& schedule, const Step& step, const Target& target);

struct Choice {
  Schedule schedule;
  double microseconds;
};

/// The fastest for this tile, if the kernel can do the step in this form.
std::optional<Choice> choose_schedule(const Step& step, Form form, const Tile& tile, const Target& target);

}  // namespace kiln::cuda::depthwise
