#include "backends/cpu/winograd/outputs.h"

namespace kiln::cpu::winograd {
namespace {

/// Every step-th pixel.
Results spaced(Results results, int64_t step) {
  results.output.pitch *= step;
  results.skip.pitch *= step;
  return results;
}

}  // namespace

Results Outputs::line_of(const TileRun& tiles, int64_t line, const Results& results) const {
  const WindowAxis& h = tiling_.vertical.window;
  const WindowAxis& w = tiling_.horizontal.window;
  const int64_t y = tiles.sample * h.output + tiles.row.outputs.first + line * h.dilation;
  return results.from(y * w.output + tiles.columns[0].outputs.first);
}

int64_t Outputs::width_of(const TileRun& tiles) const {
  return (std::ssize(tiles.columns) - 1) * tiling_.horizontal.form().tile +
         tiles.columns.back().outputs.count;
}

void Outputs::transform(Range tiles, int64_t filters, const float* sums, const PointMatrices& matrices,
                        const float* bias, const Results& results) const {
  const int64_t points = tiling_.horizontal.form().points();
  const int64_t step = tiling_.horizontal.window.dilation;
  const int64_t line_pitch = tiling_.vertical.window.dilation * tiling_.horizontal.window.output;
  Halfway halfway;
  grid_.for_each_run(tiles, [&](const TileRun& some) {
    const int64_t height = some.row.outputs.count;
    Results corner = line_of(some, 0, results);
    for (const TilePlace& column : some.columns) {
      for (int64_t first = 0; first < filters; first += Halfway::kChannels) {
        const int64_t count = std::min(Halfway::kChannels, filters - first);
        const int64_t pitch = (count + lanes_ - 1) & -lanes_;
        tiling_.vertical.in(loops_).outputs(
            {points, pitch}, {sums + first, matrices.point_pitch, points * matrices.point_pitch},
            {halfway.floats, pitch, points * pitch});
        tiling_.horizontal.in(loops_).results(
            {height, count}, {halfway.floats, points * pitch, pitch}, bias + first,
            {corner.from(0, first), line_pitch, step, column.outputs.count});
      }
      sums += matrices.tile_pitch;
      corner = corner.from(column.outputs.count * step);
    }
    for (int64_t line = 0; line < height; ++line)
      loops_.finish({width_of(some), filters}, spaced(line_of(some, line, results), step));
  });
}

void Outputs::add_errands(Range tiles, int64_t filters, const Results& results, Errands& errands) const {
  grid_.for_each_run(tiles, [&](const TileRun& some) {
    for (int64_t line = 0; line < some.row.outputs.count; ++line) {
      const Results pixels = spaced(line_of(some, line, results), tiling_.horizontal.window.dilation);
      errands.add({width_of(some), filters}, pixels.output);
      errands.add({width_of(some), filters}, pixels.skip);
    }
  });
}

}  // namespace kiln::cpu::winograd
