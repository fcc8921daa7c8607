#include "backends/cpu/winograd/tiling.h"

namespace kiln::cpu::winograd {
namespace {

std::optional<TiledAxis> tile_axis(const WindowAxis& window, int largest) {
  if (window.stride > 1 && window.dilation > 1) return std::nullopt;
  const auto products = [](const TiledAxis& axis) { return axis.tiles() * axis.form().points(); };
  std::optional<TiledAxis> best;
  for (size_t index = 0; index < std::size(kWinogradAxes); ++index) {
    const TiledAxis axis = {index, window};
    const auto [tile, taps, stride] = axis.form();
    if (taps != window.kernel || stride != window.stride || tile > largest) continue;
    if (!best || products(axis) < products(*best)) best = axis;
  }
  return best;
}

bool is_first_layer(const ConvLayer& layer) {
  constexpr int64_t kMostChannels = 8;
  const auto halves = [](const WindowAxis& axis) { return axis.stride == 2 && axis.dilation == 1; };
  return layer.op.group == 1 && layer.channels <= kMostChannels && halves(layer.geometry.height()) &&
         halves(layer.geometry.width());
}

int64_t groups_to_join(const ConvLayer& layer) {
  int64_t joined = std::max<int64_t>(1, kNominalLanes / layer.filters);
  while (layer.op.group % joined != 0) --joined;
  return joined;
}

/// Its input has all that whole tiles read.
WindowAxis folded(const WindowAxis& axis) {
  return {.input = axis.output + kMostWinogradPoints,
          .output = axis.output,
          .kernel = ceil_div(axis.kernel, axis.stride)};
}

}  // namespace

int64_t TiledAxis::tiles() const {
  const int64_t shorter = window.output / window.dilation;
  const int64_t longer_phases = window.output % window.dilation;
  return longer_phases * ceil_div(shorter + 1, form().tile) +
         (window.dilation - longer_phases) * ceil_div(shorter, form().tile);
}

std::optional<Tiling> Tiling::of(const ConvLayer& layer, int largest) {
  // A depthwise layer would be nearly all zeros.
  constexpr int64_t kFewestFilters = 4;
  if (!layer.is_planar() || (layer.op.group > 1 && layer.filters < kFewestFilters)) return std::nullopt;
  const WindowAxis& h = layer.geometry.height();
  const WindowAxis& w = layer.geometry.width();
  const int64_t fold = is_first_layer(layer) ? h.stride : 1;
  const std::optional<TiledAxis> vertical = tile_axis(fold > 1 ? folded(h) : h, largest);
  const std::optional<TiledAxis> horizontal = tile_axis(fold > 1 ? folded(w) : w, largest);
  if (!vertical || !horizontal || std::max(vertical->form().tile, horizontal->form().tile) < largest)
    return std::nullopt;
  const int64_t joined = groups_to_join(layer);
  return Tiling{*vertical,
                *horizontal,
                fold,
                layer.op.group / joined,
                layer.channels * joined * fold * fold,
                layer.filters * joined};
}

}  // namespace kiln::cpu::winograd
