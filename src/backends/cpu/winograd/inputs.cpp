#include "backends/cpu/winograd/inputs.h"

#include "backends/cpu/lines.h"

namespace kiln::cpu::winograd {

Inputs::Inputs(const ConvLayer& layer, const Tiling& tiling, const Grid& grid, std::vector<Range> slices,
               int64_t block_tiles)
    : layer_(layer),
      tiling_(tiling),
      grid_(grid),
      input_(layer.step.inputs[Conv::kData]),
      slices_(std::move(slices)),
      matrices_(block_tiles, tile_pitch()),
      band_pitch_(padded(band_pixels(block_tiles) * layer.channels) + simd_.lanes) {
  KILN_CHECK(tiling.fold == 1 || slices_.size() == 1);
}

/// The rows of a folded pixel are written as whole vectors, each over the spare end of the one before.
int64_t Inputs::tile_pitch() const {
  return padded(tiling_.fold == 1 ? slices_[0].count
                                  : tiling_.channels - folded_row() + padded(folded_row()));
}

int64_t Inputs::band_pixels(int64_t tiles) const {
  const WinogradAxis& axis = tiling_.horizontal.form();
  return (tiles * axis.tile + axis.taps - 1) * tiling_.fold;
}

int64_t Inputs::scratch_floats() const {
  return tiling_.fold == 1 ? 0 : tiling_.fold * tiling_.vertical.form().points() * band_pitch_;
}

Source Inputs::image(const Run& run, int64_t sample, int64_t group) const {
  return input_.in(run).from(sample * layer_.geometry.input_pixels(), group * tiling_.channels);
}

void Inputs::transform(const Run& run, Range tiles, int64_t group, float* points, float* scratch) const {
  grid_.for_each_run(tiles, [&](const TileRun& some) {
    float* first = points + (some.tile - tiles.first) * matrices_.tile_pitch;
    if (tiling_.fold == 1) return transform_plain(run, some, group, first);
    transform_folded(run, some, first, scratch);
  });
}

void Inputs::add_errands(const Run& run, Range tiles, int64_t group, int64_t part, int64_t parts,
                         Errands& errands) const {
  const WindowAxis& h = tiling_.vertical.window;
  const WindowAxis& w = tiling_.horizontal.window;
  if (tiling_.fold > 1 || w.dilation > 1) return;
  grid_.for_each_run(tiles, [&](const TileRun& some) {
    const int64_t left = some.columns.front().input;
    const int64_t width = some.columns.back().input + some.columns.back().inside.count - left;
    const Source corner = image(run, some.sample, group).from(some.row.input * w.input + left);
    const Range rows = Partition{some.row.inside.count, parts}[part];
    for (int64_t row = rows.first; row < rows.end() && width > 0; ++row)
      errands.add({width, tiling_.channels}, corner.from(row * h.dilation * w.input));
  });
}

void Inputs::transform_plain(const Run& run, const TileRun& tiles, int64_t group, float* points) const {
  const WindowAxis& h = tiling_.vertical.window;
  const WindowAxis& w = tiling_.horizontal.window;
  const Source line = image(run, tiles.sample, group).from(tiles.row.input * w.input);
  for (const TilePlace& column : tiles.columns) {
    float* slice = points;
    for (const Range channels : slices_) {
      const Sequences<const float> pixels = {line.at(column.input, channels.first), w.dilation * line.pitch,
                                             h.dilation * w.input * line.pitch};
      transform_tile(pixels, tiles.row.inside, column.inside, channels.count, slice);
      slice += tiling_.points() * matrices_.point_pitch;
    }
    points += matrices_.tile_pitch;
  }
}

void Inputs::transform_folded(const Run& run, const TileRun& tiles, float* points, float* band) const {
  copy_band(run, tiles, band);
  for (const TilePlace& column : tiles.columns) {
    for (int64_t row = 0; row < tiling_.fold; ++row) {
      transform_tile({band + row * band_pitch_, folded_row(), tiling_.fold * band_pitch_}, tiles.row.inside,
                     column.inside, padded(folded_row()), points + row * folded_row());
    }
    band += tiling_.horizontal.form().tile * folded_row();
    points += matrices_.tile_pitch;
  }
}

/// From any layout to lines of dense and padded pixels.
void Inputs::copy_band(const Run& run, const TileRun& tiles, float* band) const {
  const WindowAxis& h = layer_.geometry.height();
  const WindowAxis& w = layer_.geometry.width();
  const Layout& x = layer_.step.inputs[Conv::kData];
  const auto stride = [&](int axis) { return x.strides[axis].at(run.batch); };
  const int64_t channels = layer_.channels;
  const int64_t left = w.position(tiles.columns[0].outputs.first, 0);
  const int64_t pixels = band_pixels(std::ssize(tiles.columns));
  const Range columns = steps_inside(left, 1, pixels, w.input);
  for (int64_t i = 0; i < tiling_.fold * tiling_.vertical.form().points(); ++i) {
    float* line = band + i * band_pitch_;
    const int64_t y = h.position(tiles.row.outputs.first, i);
    const Range inside = y >= 0 && y < h.input ? columns : Range();
    std::fill_n(line, inside.first * channels, 0.F);
    if (inside.count > 0) {
      const Source source = {run.address(x) + tiles.sample * stride(0) + y * stride(2), stride(3), stride(1)};
      simd_.copy({inside.count, channels}, source.from(left + inside.first),
                 {line + inside.first * channels, channels});
    }
    std::fill(line + inside.end() * channels, line + pixels * channels + simd_.lanes, 0.F);
  }
}

void Inputs::transform_tile(Sequences<const float> pixels, Range rows, Range columns, int64_t channels,
                            float* points) const {
  const WinogradTransforms& vertical = tiling_.vertical.in(loops_);
  const WinogradTransforms& horizontal = tiling_.horizontal.in(loops_);
  const int64_t height = tiling_.vertical.form().points();
  const int64_t width = tiling_.horizontal.form().points();
  Halfway halfway;
  for (int64_t first = 0; first < channels; first += Halfway::kChannels) {
    const int64_t count = std::min(Halfway::kChannels, channels - first);
    const int64_t pitch = padded(count);
    const Sequences<const float> from = {pixels.data + first, pixels.pitch, pixels.step};
    const Sequences<float> down = {halfway.floats, pitch, width * pitch};
    if (rows.count == height && count == pitch) {
      vertical.inputs({columns.count, count}, from, down);
    } else {
      vertical.some_inputs({columns.count, count}, from, rows, down);
    }
    const Sequences<const float> across = {halfway.floats, width * pitch, pitch};
    const Sequences<float> to = {points + first, width * matrices_.point_pitch, matrices_.point_pitch};
    if (columns.count == width) {
      horizontal.inputs({height, pitch}, across, to);
    } else {
      horizontal.some_inputs({height, pitch}, across, columns, to);
    }
  }
}

}  // namespace kiln::cpu::winograd
