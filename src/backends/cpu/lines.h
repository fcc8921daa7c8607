// For kernels that make an image a line at a time.
#pragma once

#include "backends/cpu/partition.h"
#include "backends/cpu/pixels.h"
#include "backends/cpu/simd/band.h"

namespace kiln::cpu {

inline bool maps_images(const Step& step) { return step.inputs[0].rank() == 4 && has_fixed_samples(step); }

/// Whether the windows leave no gaps, and each has some of the input.
inline bool is_compact(const WindowAxis& axis) {
  return axis.dilation == 1 && std::max({axis.stride - 1, axis.pad_before, axis.pad_after}) < axis.kernel;
}

/// Calls body(line) for each of `lines` of `line_elements`, several short ones to a task.
template <class Body>
void for_each_line(const Run& run, int64_t lines, int64_t line_elements, const Body& body) {
  constexpr int64_t kTaskElements = 4096;
  const Partition tasks =
      Partition::for_threads(lines, ceil_div(kTaskElements, line_elements), 1, 0, run.pool.size());
  run.for_each(tasks.pieces, [&](int64_t task, float* /*scratch*/) {
    const Range range = tasks[task];
    for (int64_t line = range.first; line < range.end(); ++line) body(line);
  });
}

}  // namespace kiln::cpu
