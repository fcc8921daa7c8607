// 3x3 convolutions with up to four times fewer multiplications, by Winograd's method on 16-bit integers.
// Unlike in floating point, nothing is rounded: the sums are those of the direct method.
#include "backends/cpu/int8/simd/winograd.h"
#include "backends/cpu/int8/conv_layer.h"
#include "backends/cpu/int8/panels.h"

namespace kiln::cpu::int8 {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kStripWidth = Panels::kStripWidth;
/// The channels in a quad.
constexpr int64_t kPair = 2;

/// Transformed filters are up to eight times the size. A lean kernel keeps the plain ones instead, and
/// transforms a part at a time into the cache.
enum class Filters { kTransformed, kLean };

/// The sizes of a layer in one of kIntegerWinograds.
struct TileShape {
  TileShape(const Int8ConvLayer& layer, IntegerWinograd method, Filters filters)
      : method(method),
        h(layer.geometry.height()),
        w(layer.geometry.width()),
        tiles_down(ceil_div(h.output, method.tile)),
        tiles_across(ceil_div(w.output, method.tile)),
        quads(ceil_div(layer.channels, kPair)),
        panels(layer.filters, select_dot_products()) {
    // Few tiles keep their points in the L2 cache; many make up for filters that are slower to get.
    constexpr int64_t kFewTiles = 18;
    constexpr int64_t kManyTiles = 54;
    constexpr int64_t kCachedFilterBytes = 1 << 20;
    const bool are_cached = filters == Filters::kTransformed && transformed_bytes() <= kCachedFilterBytes;
    block_tiles = std::min(are_cached ? kFewTiles : kManyTiles, layer.samples * tiles_down * tiles_across);
  }

  /// In one tap or point of all filters.
  int64_t weights() const { return quads * kPair * panels.padded_filters(); }
  int64_t transformed_bytes() const { return method.points() * weights() * int64_t{sizeof(int16_t)}; }

  IntegerWinograd method;
  WindowAxis h;
  WindowAxis w;
  int64_t tiles_down;
  int64_t tiles_across;
  int64_t quads;
  Panels panels;
  int64_t block_tiles;
};

class WinogradConv final : public Int8ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step, IntegerWinograd method, Filters filters) {
    constexpr int64_t kMostFilterBytes = 5 << 19;
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->op.group != 1) return std::nullopt;
    for (const WindowAxis& axis : {layer->geometry.height(), layer->geometry.width()}) {
      if (axis.kernel != 3 || axis.stride != 1 || axis.dilation != 1) return std::nullopt;
    }
    const TileShape shape(*layer, method, filters);
    if (filters == Filters::kTransformed && shape.transformed_bytes() > kMostFilterBytes) return std::nullopt;
    if (layer->largest_weight() * method.weight_gain > INT16_MAX) return std::nullopt;
    if (!layer->sums_fit(-INT8_MIN, method.result_bits)) return std::nullopt;
    return layer->offer(cycles(*layer, shape, filters));
  }

  WinogradConv(const Step& step, size_t method, Filters filters)
      : Int8ConvKernel(step),
        transforms_(select_winograd_loops()[method]),
        is_lean_(filters == Filters::kLean),
        shape_(layer(), kIntegerWinograds[method], filters),
        side_(shape_.method.side()),
        padding_(layer().channels, layer().data().quantization.zero_point),
        tile_bytes_(skewed_pitch(shape_.quads * kQuadBytes)),
        input_point_bytes_(spaced(shape_.block_tiles * tile_bytes_)),
        sums_point_floats_(
            floats_for(spaced(shape_.block_tiles * shape_.panels.padded_width(0) * kQuadBytes))),
        tap_bytes_(spaced(shape_.quads * kPair * shape_.panels.panel_of(0).count)),
        point_bytes_(spaced(shape_.quads * kQuadBytes * shape_.panels.panel_of(0).count)),
        panel_bytes_(is_lean_ ? tap_rows() * tap_bytes_ : side_ * side_ * point_bytes_) {
    pattern_.add_rows(0, shape_.block_tiles, tile_bytes_);
    pattern_.add_quads(0, shape_.quads);
  }

  Footprint footprint() const override {
    const int64_t panels = ceil_div(layer().filters, shape_.panels.panel_width());
    return {floats_for(panels * panel_bytes_),
            side_ * side_ * (floats_for(input_point_bytes_) + sums_point_floats_) +
                (is_lean_ ? floats_for(side_ * point_bytes_) : 0)};
  }

  void pack(float* memory) override {
    weights_ = reinterpret_cast<char*>(memory);
    offsets_ = layer().offsets(0);
    for (int64_t strip = 0; strip < shape_.panels.strips(); ++strip) {
      shape_.panels.for_each_panel(strip, [&](Range panel) {
        if (is_lean_) return gather_taps(panel, reinterpret_cast<int8_t*>(weights_of(panel)));
        pack_transformed(panel);
      });
    }
  }

  void run(const Run& run) const override {
    // Getting the filters once more takes about as long as using them on this many tiles.
    constexpr int64_t kBlockOverhead = 8;
    const Bytes x = input(run);
    const Outputs y = outputs(run);
    const int64_t strips = shape_.panels.strips();
    const Partition blocks =
        Partition::for_threads(samples(run) * shape_.tiles_down * shape_.tiles_across, shape_.block_tiles,
                               strips, kBlockOverhead, run.pool.size());
    const auto points_in = [&](float* scratch) {
      return Matrix<char>{reinterpret_cast<char*>(scratch + side_ * side_ * sums_point_floats_),
                          input_point_bytes_};
    };
    run.for_each_part(
        blocks.pieces, strips,
        [&](int64_t block, float* scratch) { transform_input(x, blocks[block], points_in(scratch)); },
        [&](int64_t block, int64_t strip, float* scratch) {
          const Matrix<int32_t> sums = {reinterpret_cast<int32_t*>(scratch), sums_point_floats_,
                                        shape_.panels.padded_width(strip)};
          multiply(points_in(scratch), blocks[block].count, strip, sums);
          transform_output(sums, blocks[block], shape_.panels.filters_of(strip), y);
        });
  }

 private:
  static constexpr int64_t kMostTile = 4;
  static constexpr int64_t kMostSide = kMostTile + 2;

  /// A tile's first output pixel.
  struct Corner {
    int64_t sample;
    int64_t y;
    int64_t x;
  };

  static double cycles(const Int8ConvLayer& layer, const TileShape& shape, Filters filters) {
    // A transform takes as long as its points' way to the L2 cache and back, however wide the vectors are.
    constexpr double kCyclesPerPointByte = 0.2;
    constexpr double kCyclesPerLeanByte = 0.08;
    const DotProducts& dots = select_dot_products();
    const auto vector_bytes = [&](int64_t count, int64_t lanes) {
      return static_cast<double>((count < lanes ? count : ceil_div(count, lanes)) *
                                 std::max<int64_t>(8, dots.lanes) * kQuadBytes);
    };
    const double transforms =
        shape.method.points() * kCyclesPerPointByte *
        (vector_bytes(layer.channels, kPair * dots.lanes) + vector_bytes(layer.filters, dots.lanes));
    const auto bytes = static_cast<double>(shape.transformed_bytes());
    const double products = bytes / sizeof(int16_t) / dots.words.products_per_cycle;
    const int64_t tiles = layer.samples * shape.tiles_down * shape.tiles_across;
    const double fetching =
        filters == Filters::kLean
            ? static_cast<double>(kTaps * shape.weights()) * kCyclesPerWeightByte +
                  static_cast<double>(ceil_div(tiles, shape.block_tiles)) * bytes * kCyclesPerLeanByte
            : bytes * kCyclesPerWeightByte;
    return static_cast<double>(tiles) * (transforms + products) + fetching;
  }

  /// The distance between arrays that a transform goes through side by side.
  static int64_t spaced(int64_t bytes) { return skewed_pitch(round_up(bytes, kMemoryAlignment)); }

  char* weights_of(Range panel) const {
    return weights_ + panel.first / shape_.panels.panel_width() * panel_bytes_;
  }

  /// One for each tap, and one of zero points unless they are all 0.
  int64_t tap_rows() const { return layer().has_symmetric_weights() ? kTaps : kTaps + 1; }

  /// `rows` is zeroed.
  void gather_taps(Range panel, int8_t* rows) const {
    const int64_t channels = layer().channels;
    const int64_t pitch = tap_bytes_;
    const bool has_zero_points = tap_rows() > kTaps;
    for (int64_t i = 0; i < std::min(panel.count, layer().filters - panel.first); ++i) {
      const int8_t* stored = layer().stored_filter(panel.first + i);
      const auto zero_point = static_cast<int8_t>(layer().filter_zero_point(panel.first + i));
      for (int64_t channel = 0; channel < channels; ++channel) {
        int8_t* to = rows + (channel / kPair * panel.count + i) * kPair + channel % kPair;
        for (int64_t tap = 0; tap < kTaps; ++tap) to[tap * pitch] = stored[channel * kTaps + tap];
        if (has_zero_points) to[kTaps * pitch] = zero_point;
      }
    }
  }

  void transform_filters(Range panel, const int8_t* rows, int64_t line, char* points) const {
    const Bytes taps = {rows, tap_bytes_};
    transforms_.weights(static_cast<int>(line), shape_.quads * kPair * panel.count, taps,
                        tap_rows() > kTaps ? taps.at(kTaps) : nullptr,
                        {reinterpret_cast<int16_t*>(points), point_bytes_ / 2});
  }

  void pack_transformed(Range panel) {
    std::vector<int8_t> rows(tap_rows() * tap_bytes_);
    gather_taps(panel, rows.data());
    for (int64_t line = 0; line < side_; ++line)
      transform_filters(panel, rows.data(), line, weights_of(panel) + line * side_ * point_bytes_);
  }

  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / shape_.tiles_across;
    return {line / shape_.tiles_down, line % shape_.tiles_down * shape_.method.tile,
            tile % shape_.tiles_across * shape_.method.tile};
  }

  void transform_input(Bytes image, Range tiles, Matrix<char> points) const {
    const WindowAxis& h = shape_.h;
    const WindowAxis& w = shape_.w;
    for (int64_t i = 0; i < tiles.count; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      const int8_t* pixels[kMostSide * kMostSide];
      for (int64_t row = 0; row < side_; ++row) {
        const int64_t y = h.position(corner.y, row);
        for (int64_t column = 0; column < side_; ++column) {
          const int64_t x = w.position(corner.x, column);
          const bool is_inside = y >= 0 && y < h.input && x >= 0 && x < w.input;
          pixels[row * side_ + column] =
              is_inside ? image.at((corner.sample * h.input + y) * w.input + x) : padding_.data();
        }
      }
      transforms_.input(layer().channels, pixels,
                        {reinterpret_cast<int16_t*>(points.data + i * tile_bytes_), points.pitch / 2});
    }
  }

  /// A line of the square at a time, whose points stay in the L2 cache for all panels. A lean kernel's
  /// filters are transformed to what follows the last point.
  void multiply(Matrix<char> points, int64_t tiles, int64_t strip, Matrix<int32_t> sums) const {
    static constexpr int32_t kZeros[kStripWidth] = {};
    const int64_t strip_bytes = ceil_div(kStripWidth, shape_.panels.panel_width()) * panel_bytes_;
    const int64_t next_share = panel_bytes_ / (side_ * side_);
    IntegerProduct product = {
        .rows = pattern_.at(nullptr, {0, tiles}), .start = kZeros, .sums_pitch = sums.stride};
    for (int64_t line = 0; line < side_; ++line) {
      shape_.panels.for_each_panel(strip, [&](Range panel) {
        char* stored = weights_of(panel);
        char* weights = is_lean_ ? points.at(side_ * side_) : stored + line * side_ * point_bytes_;
        if (is_lean_) transform_filters(panel, reinterpret_cast<int8_t*>(stored), line, weights);
        product.columns = panel.count;
        for (int64_t column = 0; column < side_; ++column) {
          const int64_t point = line * side_ + column;
          product.rows.data = points.at(point);
          product.weights = weights + column * point_bytes_;
          product.sums = sums.at(point) + panel.first % kStripWidth;
          if (is_lean_)
            product.upcoming = {reinterpret_cast<uintptr_t>(stored) + strip_bytes + point * next_share,
                                next_share};
          dots_.words.multiply(product);
        }
      });
    }
  }

  /// A few tiles of a line at a time, so that their results are finished in long rows.
  void transform_output(Matrix<const int32_t> points, Range tiles, Range filters,
                        const Outputs& outputs) const {
    constexpr int64_t kMostColumns = 16;
    const int64_t tile = shape_.method.tile;
    const int64_t height = shape_.h.output;
    const int64_t width = shape_.w.output;
    alignas(kMemoryAlignment) int32_t pixels[kMostTile * kMostColumns * kStripWidth];
    const Matrix<int32_t> sums = {pixels, kMostColumns * points.stride, points.stride};
    for (int64_t done = 0; done < tiles.count;) {
      const Corner corner = corner_of(tiles.first + done);
      const int64_t columns = std::min({kMostColumns, width - corner.x, (tiles.count - done) * tile});
      for (int64_t column = 0; column < columns; column += tile, ++done)
        transforms_.output(filters.count, points.from(0, done), &offsets_[filters.first],
                           sums.from(0, column));
      for (int64_t line = 0; line < std::min(tile, height - corner.y); ++line) {
        const int64_t pixel = (corner.sample * height + corner.y + line) * width + corner.x;
        finish({columns, filters.count}, {sums.at(line), sums.stride}, outputs, pixel, filters.first);
      }
    }
  }

  const DotProducts& dots_ = select_dot_products();
  const IntegerTransforms& transforms_;
  bool is_lean_;
  TileShape shape_;
  int64_t side_;
  /// A pixel of zero points.
  std::vector<int8_t> padding_;
  AlignedArray<int32_t> offsets_;
  /// In the scratch memory: the distances between a point's tiles, and between points.
  int64_t tile_bytes_;
  int64_t input_point_bytes_;
  int64_t sums_point_floats_;
  RowPattern pattern_;
  /// Of the filters: the distances between a panel's taps, between its points, and between panels.
  int64_t tap_bytes_;
  int64_t point_bytes_;
  int64_t panel_bytes_;
  char* weights_ = nullptr;
};

}  // namespace

void add_winograd_tactics(Tactics& table) {
  for (size_t index = 0; index < std::size(kIntegerWinograds); ++index) {
    const IntegerWinograd method = kIntegerWinograds[index];
    for (const Filters filters : {Filters::kTransformed, Filters::kLean}) {
      table.add(
          {fmt::format("int8_winograd_{0}x{0}{1}", method.tile, filters == Filters::kLean ? "_lean" : ""),
           [=](const Step& step) { return WinogradConv::offer(step, method, filters); },
           [=](const Step& step) { return std::make_unique<WinogradConv>(step, index, filters); },
           Takes::kQuantized});
    }
  }
}

}  // namespace kiln::cpu::int8
