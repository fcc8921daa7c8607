// 3x3 convolutions with up to four times fewer multiplications, by Winograd's method on 16-bit integers.
// Unlike in floating point, nothing is rounded: the sums are those of the direct method.
#include "backends/cpu/int8/conv_layer.h"
#include "backends/cpu/int8/panels.h"

namespace kiln::cpu::int8 {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kStripWidth = Panels::kStripWidth;
/// Transformed filters are up to eight times the size. Beyond this, a layer is not worth the memory.
constexpr int64_t kMostFilterBytes = 20 << 20;

template <size_t kIndex>
class WinogradConv final : public Int8ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->op.group != 1) return std::nullopt;
    for (const WindowAxis& axis : {layer->geometry.height(), layer->geometry.width()}) {
      if (axis.kernel != 3 || axis.stride != 1 || axis.dilation != 1) return std::nullopt;
    }
    const DotProducts& dots = select_dot_products();
    const int64_t bytes = Panels(panel_shape(*layer), dots).bytes();
    if (bytes > kMostFilterBytes || layer->largest_weight() * kShape.weight_gain > INT16_MAX)
      return std::nullopt;
    if (!layer->sums_fit(-INT8_MIN, kShape.result_bits)) return std::nullopt;

    // For each point: a vector's transform, and its way to the cache and back.
    constexpr double kCyclesPerVector = 4;
    const auto vectors = [](int64_t count, int64_t lanes) {
      return static_cast<double>(count < lanes ? count : ceil_div(count, lanes));
    };
    const double transforms =
        kPoints * kCyclesPerVector *
        (vectors(layer->channels, 2 * dots.lanes) + vectors(layer->filters, dots.lanes));
    const double products = static_cast<double>(bytes) / sizeof(int16_t) / dots.words.products_per_cycle;
    const auto tiles = static_cast<double>(layer->samples * tiles_along(layer->geometry.height()) *
                                           tiles_along(layer->geometry.width()));
    return layer->offer(tiles * (transforms + products) + static_cast<double>(bytes) * kCyclesPerWeightByte);
  }

  explicit WinogradConv(const Step& step)
      : Int8ConvKernel(step),
        transforms_(loops().winograd[kIndex]),
        shape_(panel_shape(layer())),
        panels_(shape_, select_dot_products()),
        h_(layer().geometry.height()),
        w_(layer().geometry.width()),
        padding_(layer().channels, layer().data().quantization.zero_point),
        block_tiles_(panels_.bytes() <= kCachedFilterBytes ? kFewTiles : kManyTiles),
        tile_bytes_(shape_.quads() * kQuadBytes > 256 ? skewed_pitch(shape_.quads() * kQuadBytes)
                                                      : shape_.quads() * kQuadBytes),
        input_point_bytes_(skewed_pitch(block_tiles_ * tile_bytes_)),
        sums_point_floats_(floats_for(skewed_pitch(block_tiles_ * kStripWidth * sizeof(int32_t)))) {}

  Footprint footprint() const override {
    return {floats_for(panels_.bytes()), kPoints * (floats_for(input_point_bytes_) + sums_point_floats_)};
  }

  void pack(float* memory) override {
    panels_.place(reinterpret_cast<char*>(memory));
    offsets_ = layer().offsets(0);
    const int64_t channels = layer().channels;
    const int64_t pitch = skewed_pitch(tile_bytes_) / sizeof(int16_t);
    const int64_t point_pitch = skewed_pitch(kStripWidth * pitch * sizeof(int16_t)) / sizeof(int16_t);
    std::vector<int16_t> taps(kTaps * channels);
    std::vector<int16_t> points(kPoints * point_pitch);
    for (int64_t strip = 0; strip < panels_.strips(); ++strip) {
      const Range filters = panels_.filters_of(strip);
      for (int64_t i = 0; i < filters.count; ++i) {
        const int8_t* stored = layer().stored_filter(filters.first + i);
        const int32_t zero_point = layer().filter_zero_point(filters.first + i);
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          for (int64_t channel = 0; channel < channels; ++channel)
            taps[tap * channels + channel] = static_cast<int16_t>(stored[channel * kTaps + tap] - zero_point);
        }
        transforms_.weights(channels, {taps.data(), channels}, {&points[i * pitch], point_pitch});
      }
      for (int64_t point = 0; point < kPoints; ++point)
        panels_.set(strip, point, {reinterpret_cast<const char*>(&points[point * point_pitch]), pitch * 2});
    }
  }

  void run(const Run& run) const override {
    // Fetching the filters once more takes about as long as using them on this many tiles.
    constexpr int64_t kBlockOverhead = 8;
    static constexpr int32_t kZeros[kStripWidth] = {};
    const Bytes x = input(run);
    const Outputs y = outputs(run);
    const Partition blocks =
        Partition::for_threads(samples(run) * tiles_along(h_) * tiles_along(w_), block_tiles_,
                               panels_.strips(), kBlockOverhead, run.pool.size());
    const auto points_in = [&](float* scratch) {
      return Matrix<char>{reinterpret_cast<char*>(scratch + kPoints * sums_point_floats_),
                          input_point_bytes_};
    };
    run.for_each_part(
        blocks.pieces, panels_.strips(),
        [&](int64_t block, float* scratch) { transform_input(x, blocks[block], points_in(scratch)); },
        [&](int64_t block, int64_t strip, float* scratch) {
          const Matrix<int32_t> sums = {reinterpret_cast<int32_t*>(scratch), sums_point_floats_};
          QuadRows rows = {.count = blocks[block].count, .pitch = tile_bytes_, .depth = shape_.quads()};
          for (int64_t point = 0; point < kPoints; ++point) {
            rows.data = points_in(scratch).at(point);
            panels_.multiply(rows, strip, point, kZeros, sums.at(point));
          }
          transform_output(sums, blocks[block], panels_.filters_of(strip), y);
        });
  }

 private:
  static constexpr IntegerWinograd kShape = kIntegerWinograds[kIndex];
  static constexpr int64_t kTile = kShape.tile;
  static constexpr int64_t kSide = kShape.side();
  static constexpr int64_t kPoints = kShape.points();
  /// In a block. Few keep their points in the L2 cache; many make up for filters that come from further away.
  static constexpr int64_t kFewTiles = 18;
  static constexpr int64_t kManyTiles = 54;
  static constexpr int64_t kCachedFilterBytes = 1 << 20;

  /// A tile's first output pixel.
  struct Corner {
    int64_t sample;
    int64_t y;
    int64_t x;
  };

  static int64_t tiles_along(const WindowAxis& axis) { return ceil_div(axis.output, kTile); }
  static PanelShape panel_shape(const Int8ConvLayer& layer) {
    return {kPoints, layer.filters, 1, layer.channels, sizeof(int16_t)};
  }

  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / tiles_along(w_);
    return {line / tiles_along(h_), line % tiles_along(h_) * kTile, tile % tiles_along(w_) * kTile};
  }

  void transform_input(Bytes image, Range tiles, Matrix<char> points) const {
    for (int64_t i = 0; i < tiles.count; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      const int8_t* pixels[kPoints];
      for (int64_t row = 0; row < kSide; ++row) {
        const int64_t y = h_.position(corner.y, row);
        for (int64_t column = 0; column < kSide; ++column) {
          const int64_t x = w_.position(corner.x, column);
          const bool is_inside = y >= 0 && y < h_.input && x >= 0 && x < w_.input;
          pixels[row * kSide + column] =
              is_inside ? image.at((corner.sample * h_.input + y) * w_.input + x) : padding_.data();
        }
      }
      transforms_.input(layer().channels, pixels,
                        {reinterpret_cast<int16_t*>(points.data + i * tile_bytes_), points.pitch / 2});
    }
  }

  /// A few tiles of a line at a time, so that their results are finished in long rows.
  void transform_output(Matrix<const int32_t> points, Range tiles, Range filters,
                        const Outputs& outputs) const {
    constexpr int64_t kMostColumns = 16;
    alignas(kMemoryAlignment) int32_t pixels[kTile * kMostColumns * kStripWidth];
    const Matrix<int32_t> sums = {pixels, kMostColumns * kStripWidth, kStripWidth};
    for (int64_t done = 0; done < tiles.count;) {
      const Corner corner = corner_of(tiles.first + done);
      const int64_t columns = std::min({kMostColumns, w_.output - corner.x, (tiles.count - done) * kTile});
      for (int64_t column = 0; column < columns; column += kTile, ++done) {
        transforms_.output(filters.count, points.from(0, done * kStripWidth), &offsets_[filters.first],
                           sums.from(0, column));
      }
      for (int64_t line = 0; line < std::min(kTile, h_.output - corner.y); ++line) {
        const int64_t pixel = (corner.sample * h_.output + corner.y + line) * w_.output + corner.x;
        finish<int32_t>({columns, filters.count}, {sums.at(line), kStripWidth}, outputs, pixel,
                        filters.first);
      }
    }
  }

  const IntegerTransforms& transforms_;
  PanelShape shape_;
  Panels panels_;
  WindowAxis h_;
  WindowAxis w_;
  /// A pixel of zero points.
  std::vector<int8_t> padding_;
  std::vector<int32_t> offsets_;
  int64_t block_tiles_;
  /// In the scratch memory: the distances between a point's tiles, and between points.
  int64_t tile_bytes_;
  int64_t input_point_bytes_;
  int64_t sums_point_floats_;
};

template <size_t kIndex>
void add_tactic(Tactics& table) {
  table.add({fmt::format("int8_winograd_{0}x{0}", kIntegerWinograds[kIndex].tile),
             WinogradConv<kIndex>::offer, make_kernel<WinogradConv<kIndex>>, Takes::kQuantized});
}

}  // namespace

void add_winograd_tactics(Tactics& table) {
  add_tactic<0>(table);
  add_tactic<1>(table);
}

}  // namespace kiln::cpu::int8
