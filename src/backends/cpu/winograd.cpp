// Convolution by Winograd's minimal filtering. Tiles of the input and the filters are transformed to squares
// of points; there the convolution is one matrix product, tiles by channels by filters, for each point.
//
// A stride of 2 splits the input and the filters into four phases, by the parity of row and column. Each
// phase is a convolution of stride 1 with 2x2 taps, and they add up like more channels.
#include "backends/cpu/simd/winograd.h"
#include "backends/cpu/conv_layer.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/simd/product.h"

namespace kiln::cpu {
namespace {

/// Transformed filters are several times the size of the plain ones. Above this many floats they are not
/// kept: the lean variants make them in the cache for each block, which is also faster than fetching them.
constexpr int64_t kMostKeptFloats = 5 << 18;

/// What is live while a strip of filters meets a block of tiles must fit the L2 cache.
struct Blocking {
  int64_t strip_width;
  int64_t slice_depth;
  int64_t block_tiles;
  /// Fetching or transforming the filters for a block takes about as long as using them on this many tiles.
  int64_t block_overhead;
};
constexpr Blocking kKeptBlocking = {
    .strip_width = 64, .slice_depth = 256, .block_tiles = 24, .block_overhead = 2};
constexpr Blocking kLeanBlocking = {
    .strip_width = 32, .slice_depth = 64, .block_tiles = 72, .block_overhead = 4};

struct Variant {
  /// An index into kWinogradShapes.
  size_t index;
  bool keeps_transformed;

  WinogradShape shape() const { return kWinogradShapes[index]; }
  int64_t points() const { return shape().side() * shape().side(); }
  Blocking blocking() const { return keeps_transformed ? kKeptBlocking : kLeanBlocking; }
};

/// The taps of a window that belong to one phase.
struct Phase {
  int64_t row = 0;
  int64_t column = 0;
  /// The points that are not zero. A missing last tap makes the last row or column of points zero.
  int64_t point_rows = 0;
  int64_t point_columns = 0;
};

std::vector<Phase> phases_of(const Geometry& geometry, WinogradShape shape) {
  const auto points = [&](const WindowAxis& axis, int64_t phase) {
    return shape.side() - (ceil_div(axis.kernel - phase, axis.stride) < shape.taps ? 1 : 0);
  };
  std::vector<Phase> phases;
  for (int64_t row = 0; row < geometry.height().stride; ++row) {
    for (int64_t column = 0; column < geometry.width().stride; ++column)
      phases.push_back({row, column, points(geometry.height(), row), points(geometry.width(), column)});
  }
  return phases;
}

std::optional<Offer> offer_winograd(const Step& step, Variant variant) {
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  if (!layer || !layer->is_planar() || layer->op.group != 1) return std::nullopt;
  const WinogradShape shape = variant.shape();
  const WindowAxis& h = layer->geometry.height();
  const WindowAxis& w = layer->geometry.width();
  const auto fits = [&](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride <= 2 && ceil_div(axis.kernel, axis.stride) == shape.taps;
  };
  if (!fits(h) || !fits(w) || h.stride != w.stride) return std::nullopt;
  const int64_t inputs = h.stride * w.stride * variant.points();
  if (variant.keeps_transformed && inputs * layer->channels * layer->filters > kMostKeptFloats)
    return std::nullopt;

  // In cycles for a vector of one point.
  constexpr double kInputTransform = 10;
  constexpr double kOutputTransform = 8;
  constexpr double kProductOverhead = 4;
  int64_t products = 0;
  for (const Phase& phase : phases_of(layer->geometry, shape))
    products += phase.point_rows * phase.point_columns;
  const int64_t tiles = layer->samples * ceil_div(h.output, shape.tile) * ceil_div(w.output, shape.tile);
  const Blocking blocking = variant.blocking();
  const int64_t rows = tiles + ceil_div(tiles, blocking.block_tiles) * blocking.block_overhead;
  const double depth = layer->channels + ceil_div(layer->channels, blocking.slice_depth) * kProductOverhead;
  const double filter_vectors = nominal_vectors(layer->filters);
  const double cycles = depth * filter_vectors * products * rows +
                        kInputTransform * nominal_vectors(layer->channels) * inputs * tiles +
                        kOutputTransform * filter_vectors * variant.points() * tiles;
  return layer->offer(cycles);
}

class WinogradConv final : public ConvKernel {
 public:
  WinogradConv(const Step& step, Variant variant)
      : ConvKernel(step),
        variant_(variant),
        transforms_(select_winograd_loops().transforms[variant.index]),
        h_(layer().geometry.height()),
        w_(layer().geometry.width()),
        tile_rows_(ceil_div(h_.output, variant.shape().tile)),
        tile_columns_(ceil_div(w_.output, variant.shape().tile)),
        block_tiles_(std::min(variant.blocking().block_tiles, layer().samples * tile_rows_ * tile_columns_)) {
    for (const Phase& phase : phases_of(layer().geometry, variant.shape())) {
      for (const Range channels : whole_vectors(layer().channels, variant.blocking().slice_depth))
        slices_.push_back({phase, channels});
    }
    packed_floats_ = round_up(layer().filters, kCacheLineFloats);
    for (const Range filters : whole_vectors(layer().filters, variant.blocking().strip_width)) {
      strips_.push_back({filters, padded(filters.count), packed_floats_});
      for (const Slice& slice : slices_) packed_floats_ += packed_floats(strips_.back(), slice);
    }
    slice_pitch_ = padded(slices_[0].channels.count);
    input_point_pitch_ = staggered(block_tiles_ * slice_pitch_);
    sums_point_pitch_ = staggered(block_tiles_ * strips_[0].width);
  }

  Footprint footprint() const override {
    const int64_t filters = variant_.keeps_transformed ? 0 : filter_point_pitch(strips_[0], slices_[0]);
    return {packed_floats_,
            (std::ssize(slices_) * input_point_pitch_ + sums_point_pitch_ + filters) * variant_.points()};
  }

  /// The bias, then each slice of each strip.
  void pack(float* memory) override {
    const Tensor weights = layer().weights();
    const Tensor bias = layer().bias();
    std::ranges::copy(bias.values<float>(), memory);
    for (const Strip& strip : strips_) {
      float* next = memory + strip.offset;
      for (const Slice& slice : slices_) {
        if (variant_.keeps_transformed) {
          std::vector<float> plain(plain_floats(strip, slice));
          interleave_taps(weights, strip, slice, plain.data());
          transforms_.weights(slice.channels.count * strip.width, plain.data(),
                              {next, filter_point_pitch(strip, slice)});
        } else {
          interleave_taps(weights, strip, slice, next);
        }
        next += packed_floats(strip, slice);
      }
    }
    packed_ = memory;
  }

  void run(const Run& run) const override {
    const Source x = input(run);
    const Results y = results(run);
    const Partition blocks =
        Partition::for_threads(samples(run) * tile_rows_ * tile_columns_, block_tiles_, std::ssize(strips_),
                               variant_.blocking().block_overhead, run.pool.size());
    run.for_each_part(
        blocks.pieces, std::ssize(strips_),
        [&](int64_t block, float* scratch) { transform_input(x, blocks[block], scratch); },
        [&](int64_t block, int64_t strip, float* scratch) {
          multiply(blocks[block].count, strips_[strip], scratch);
          transform_output(blocks[block], strips_[strip], scratch, y);
        });
  }

 private:
  /// Some channels of one phase.
  struct Slice {
    Phase phase;
    Range channels;
  };

  struct Strip {
    Range filters;
    /// The filters, padded to whole vectors.
    int64_t width;
    /// In the packed memory.
    int64_t offset;
  };

  int64_t padded(int64_t floats) const { return round_up(floats, simd().lanes); }
  /// An odd number of cache lines, so that the points of a tile fall into different sets of the cache.
  static int64_t staggered(int64_t floats) {
    return (ceil_div(floats, kCacheLineFloats) | 1) * kCacheLineFloats;
  }

  /// Even ranges of at most `largest` that start on whole vectors. None is longer than the first.
  std::vector<Range> whole_vectors(int64_t total, int64_t largest) const {
    const int64_t lanes = simd().lanes;
    const Partition vectors = Partition::at_most(ceil_div(total, lanes), largest / lanes);
    std::vector<Range> ranges(vectors.pieces);
    for (int64_t i = 0; i < vectors.pieces; ++i)
      ranges[i] = {vectors[i].first * lanes,
                   std::min(vectors[i].count * lanes, total - vectors[i].first * lanes)};
    return ranges;
  }

  static int64_t filter_point_pitch(const Strip& strip, const Slice& slice) {
    return staggered(slice.channels.count * strip.width);
  }
  int64_t plain_floats(const Strip& strip, const Slice& slice) const {
    return variant_.shape().taps * variant_.shape().taps * slice.channels.count * strip.width;
  }
  int64_t packed_floats(const Strip& strip, const Slice& slice) const {
    return variant_.keeps_transformed ? variant_.points() * filter_point_pitch(strip, slice)
                                      : plain_floats(strip, slice);
  }

  // The scratch holds the transformed input by slice, point and tile; the sums by point and tile; and the
  // transformed filters of one slice.
  float* inputs_in(float* scratch, int64_t slice) const {
    return scratch + slice * variant_.points() * input_point_pitch_;
  }
  float* sums_in(float* scratch) const { return inputs_in(scratch, std::ssize(slices_)); }
  float* filters_in(float* scratch) const { return sums_in(scratch) + variant_.points() * sums_point_pitch_; }

  /// Writes filters as WinogradTransforms::weights takes them, in such an order that each point comes out as
  /// panels of channels by filters.
  void interleave_taps(const Tensor& weights, const Strip& strip, const Slice& slice, float* plain) const {
    const int64_t lanes = simd().lanes;
    const int64_t taps = variant_.shape().taps;
    const int64_t window = h_.kernel * w_.kernel;
    const float* values = weights.values<float>().data();
    for (int64_t filter = 0; filter < strip.filters.count; filter += lanes) {
      const int64_t panel = filter / product_.panel_width * product_.panel_width;
      const int64_t panel_width = std::min(product_.panel_width, strip.width - panel);
      const Destination vectors = {plain + (panel * slice.channels.count + filter - panel) * taps * taps,
                                   panel_width * taps * taps};
      const Source source = {
          values + ((strip.filters.first + filter) * layer().channels + slice.channels.first) * window,
          window, layer().channels * window};
      for (int64_t tap = 0; tap < taps * taps; ++tap) {
        const int64_t row = tap / taps * h_.stride + slice.phase.row;
        const int64_t column = tap % taps * w_.stride + slice.phase.column;
        if (row >= h_.kernel || column >= w_.kernel) continue;
        simd().copy({slice.channels.count, std::min(lanes, strip.filters.count - filter)},
                    {source.data + row * w_.kernel + column, source.pitch, source.stride},
                    vectors.from(0, tap * lanes));
      }
    }
  }

  /// Calls visit(position in the block, count, sample, top, left) for the tiles of a block that lie side by
  /// side. The corner is in the output.
  template <class Visit>
  void for_each_run(Range tiles, const Visit& visit) const {
    const int64_t size = variant_.shape().tile;
    for (int64_t done = 0; done < tiles.count;) {
      const int64_t row = (tiles.first + done) / tile_columns_;
      const int64_t column = (tiles.first + done) % tile_columns_;
      const int64_t count = std::min(tile_columns_ - column, tiles.count - done);
      visit(done, count, row / tile_rows_, row % tile_rows_ * size, column * size);
      done += count;
    }
  }

  void transform_input(Source x, Range tiles, float* scratch) const {
    for_each_run(tiles, [&](int64_t position, int64_t count, int64_t sample, int64_t top, int64_t left) {
      for (size_t i = 0; i < slices_.size(); ++i) {
        const auto& [phase, channels] = slices_[i];
        const TileRun run = {.size = {count, channels.count},
                             .height = h_.input,
                             .width = w_.input,
                             .top = h_.position(top, phase.row),
                             .left = w_.position(left, phase.column),
                             .step = w_.stride,
                             .point_pitch = input_point_pitch_};
        transforms_.input(run, x.from(sample * h_.input * w_.input, channels.first),
                          Destination{inputs_in(scratch, i), slice_pitch_}.from(position));
      }
    });
  }

  void multiply(int64_t tiles, const Strip& strip, float* scratch) const {
    constexpr int64_t kWidestStrip = std::max(kKeptBlocking.strip_width, kLeanBlocking.strip_width);
    alignas(kMemoryAlignment) static constexpr float kZeros[kWidestStrip] = {};
    const int64_t side = variant_.shape().side();
    const float* packed = packed_ + strip.offset;
    for (size_t i = 0; i < slices_.size(); ++i) {
      const Slice& slice = slices_[i];
      const int64_t depth = slice.channels.count;
      const int64_t floats = packed_floats(strip, slice);
      Source filters = {packed, filter_point_pitch(strip, slice)};
      if (!variant_.keeps_transformed) {
        transforms_.weights(depth * strip.width, packed, {filters_in(scratch), filters.pitch});
        filters.data = filters_in(scratch);
      }
      // Kept filters are fetched a point ahead, and plain ones a slice ahead.
      const int64_t panels = ceil_div(strip.width, product_.panel_width);
      const int64_t share = floats / variant_.points() / panels;
      const int64_t ahead = packed - packed_ + (variant_.keeps_transformed ? filters.pitch : floats);
      for (int64_t point = 0; point < variant_.points(); ++point) {
        if (point % side >= slice.phase.point_rows || point / side >= slice.phase.point_columns) continue;
        const float* inputs = inputs_in(scratch, i) + point * input_point_pitch_;
        const int64_t input_share = tiles * slice_pitch_ / panels;
        for (int64_t panel = 0; panel < panels; ++panel) {
          const int64_t first = panel * product_.panel_width;
          const int64_t upcoming = (ahead + (point * panels + panel) * share) % packed_floats_;
          product_.multiply({
              .rows = {tiles, 1, depth, {inputs, slice_pitch_}},
              .columns = std::min(product_.panel_width, strip.width - first),
              .weights = filters.at(point) + first * depth,
              .bias = i == 0 ? kZeros : nullptr,
              .results = {{sums_in(scratch) + point * sums_point_pitch_ + first, strip.width}},
              .upcoming_weights = {packed_ + upcoming,
                                   static_cast<size_t>(std::min(share, packed_floats_ - upcoming))},
              .upcoming_data = {inputs + input_point_pitch_ + panel * input_share,
                                static_cast<size_t>(input_share)},
          });
        }
      }
      packed += floats;
    }
  }

  void transform_output(Range tiles, const Strip& strip, float* scratch, const Results& y) const {
    for_each_run(tiles, [&](int64_t position, int64_t count, int64_t sample, int64_t top, int64_t left) {
      const TileRun run = {.size = {count, strip.filters.count},
                           .height = h_.output,
                           .width = w_.output,
                           .top = top,
                           .left = left,
                           .point_pitch = sums_point_pitch_};
      transforms_.output(run, Source{sums_in(scratch), strip.width}.from(position),
                         packed_ + strip.filters.first,
                         y.from(sample * h_.output * w_.output, strip.filters.first));
    });
  }

  const ProductLoops& product_ = select_product_loops();
  Variant variant_;
  const WinogradTransforms& transforms_;
  WindowAxis h_;
  WindowAxis w_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t block_tiles_;
  std::vector<Slice> slices_;
  std::vector<Strip> strips_;
  /// From one tile's channels to the next one's.
  int64_t slice_pitch_ = 0;
  int64_t input_point_pitch_ = 0;
  int64_t sums_point_pitch_ = 0;
  int64_t packed_floats_ = 0;
  const float* packed_ = nullptr;
};

}  // namespace

void add_winograd_tactics(Tactics& table) {
  for (size_t index = 0; index < std::size(kWinogradShapes); ++index) {
    for (const bool keeps_transformed : {true, false}) {
      const Variant variant = {index, keeps_transformed};
      table.add({fmt::format("winograd_f{}k{}{}", variant.shape().tile, variant.shape().taps,
                             keeps_transformed ? "" : "_lean"),
                 [=](const Step& step) { return offer_winograd(step, variant); },
                 [=](const Step& step) { return std::make_unique<WinogradConv>(step, variant); }});
    }
  }
}

}  // namespace kiln::cpu
