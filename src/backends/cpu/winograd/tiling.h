// How a convolution is cut into Winograd tiles. It does not depend on the processor.
#pragma once

#include "backends/cpu/conv_layer.h"
#include "backends/cpu/simd/winograd.h"

namespace kiln::cpu::winograd {

struct TiledAxis {
  /// An index into kWinogradAxes.
  size_t index;
  WindowAxis window;

  const WinogradAxis& form() const { return kWinogradAxes[index]; }
  const WinogradTransforms& in(const WinogradLoops& loops) const { return loops.transforms[index]; }
  int64_t tiles() const;
};

struct Tiling {
  TiledAxis vertical;
  TiledAxis horizontal;
  /// A first layer has too few channels for a product. So each square of `fold` by `fold` pixels of its
  /// padded input counts as one pixel, with channels by row, column and channel; the axes are those pixels'.
  int64_t fold;
  /// Groups too narrow for a product are joined, with weights of zero between them.
  int64_t groups;
  /// Both in one of those groups, after folding.
  int64_t channels;
  int64_t filters;

  /// The one with the fewest products, and no tile beyond `largest`. Nothing unless it has a tile of that
  /// size, so that each tiling is found once.
  static std::optional<Tiling> of(const ConvLayer& layer, int largest);

  int64_t tiles() const { return vertical.tiles() * horizontal.tiles(); }
  int64_t points() const { return vertical.form().points() * horizontal.form().points(); }
  int64_t filter_points() const {
    return vertical.form().filter_points() * horizontal.form().filter_points();
  }
  int64_t taps() const { return vertical.form().taps * horizontal.form().taps; }
};

}  // namespace kiln::cpu::winograd
