#include "backends/cpu/winograd/grid.h"

#include "backends/cpu/lines.h"

namespace kiln::cpu::winograd {
namespace {

std::vector<TilePlace> places_of(const TiledAxis& axis) {
  const WindowAxis& window = axis.window;
  const int64_t step = window.dilation;
  std::vector<TilePlace> places;
  for (int64_t phase = 0; phase < std::min(step, window.output); ++phase) {
    for (int64_t output = phase; output < window.output; output += axis.form().tile * step) {
      const int64_t start = window.position(output, 0);
      const Range inside = steps_inside(start, step, axis.form().points(), window.input);
      places.push_back(
          {inside,
           inside.count > 0 ? start + inside.first * step : 0,
           {output, std::min<int64_t>(axis.form().tile, ceil_div(window.output - output, step))}});
    }
  }
  return places;
}

}  // namespace

Grid::Grid(const Tiling& tiling)
    : rows_(places_of(tiling.vertical)),
      columns_(places_of(tiling.horizontal)),
      dilation_(tiling.horizontal.window.dilation) {}

}  // namespace kiln::cpu::winograd
