// For kernels that make an image a line at a time.
#pragma once

#include "backends/cpu/partition.h"
#include "backends/cpu/pixels.h"
#include "graph/ops/reduction.h"

namespace kiln::cpu {

inline bool maps_images(const Step& step) { return step.inputs[0].rank() == 4 && has_fixed_samples(step); }

/// Whether the windows leave no gaps, and each has some of the input.
inline bool is_compact(const WindowAxis& axis) {
  return axis.dilation == 1 && std::max({axis.stride - 1, axis.pad_before, axis.pad_after}) < axis.kernel;
}

/// Those i below `count` for which start + i * step is in [0, size).
inline Range steps_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const auto steps_before = [&](int64_t position) {
    return position <= start ? 0 : std::min(ceil_div(position - start, step), count);
  };
  const int64_t first = steps_before(0);
  return {first, start + (count - 1) * step < size ? count - first : steps_before(size) - first};
}

/// The taps of one output's window that are not padding.
inline Range taps_inside(const WindowAxis& axis, int64_t output) {
  return steps_inside(axis.position(output, 0), axis.dilation, axis.kernel, axis.input);
}

/// For each output along an axis, the taps that count towards its average.
inline std::vector<float> counted_taps(const Pool& op, const WindowAxis& axis) {
  std::vector<float> counts(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) counts[i] = static_cast<float>(op.counted_taps(axis, i));
  return counts;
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

/// The sizes of a Pool step, and the divisors of its averages.
struct PoolLayer {
  const Pool& op;
  Geometry geometry;
  int64_t channels;
  std::vector<float> counted_rows = counted_taps(op, geometry.height());
  std::vector<float> counted_columns = counted_taps(op, geometry.width());

  explicit PoolLayer(const Step& step)
      : op(*step.op.as<Pool>()),
        geometry(op.geometry(step.input_shape(0))),
        channels(step.input_shape(0)[1]) {}
};

}  // namespace kiln::cpu
