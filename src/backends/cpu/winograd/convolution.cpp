// Convolution by Winograd's minimal filtering. Tiles of the input and the filters are transformed to squares
// of points; there the convolution is one matrix product, tiles by channels by filters, for each point.
#include "backends/cpu/simd/product.h"
#include "backends/cpu/winograd/filters.h"
#include "backends/cpu/winograd/inputs.h"
#include "backends/cpu/winograd/outputs.h"

namespace kiln::cpu::winograd {
namespace {

/// A layer keeps its transformed filters only up to this many floats.
constexpr int64_t kMostKeptFloats = 5 << 18;
/// A longer sum would be a little faster, and round worse.
constexpr int64_t kSliceDepth = 128;

struct Blocking {
  int64_t strip_width;
  int64_t tiles;
  /// Fetching or transforming the filters for a block takes about as long as using them on this many tiles.
  int64_t overhead;
};

/// Kept filters stream past a small block, whose points stay in the L2 cache. The others are transformed for
/// each block, which must be large to pay for that.
Blocking blocking_of(const Tiling& tiling, bool keeps_points) {
  constexpr int64_t kFewChannels = 32;
  if (!keeps_points) return {.strip_width = 32, .tiles = 96, .overhead = 6};
  return {.strip_width = 64, .tiles = tiling.channels < kFewChannels ? 24 : 12, .overhead = 2};
}

/// Fitted to layers whose weights come from main memory.
double cycles_of(const ConvLayer& layer, const Tiling& tiling, bool keeps_points) {
  // For a vector of one point, in a tile or in the filters.
  constexpr double kProduct = 1.03;
  constexpr double kInputTransform = 22;
  constexpr double kOutputTransform = 10;
  constexpr double kFilterFetch = 9;
  constexpr double kFilterTransform = 8;
  constexpr double kCyclesPerPoint = 6;
  const int64_t tiles = layer.samples * tiling.tiles();
  const double filters = nominal_vectors(layer.filters);
  const double weights = filters * static_cast<double>(tiling.channels);
  const double point = kProduct * weights + kInputTransform * nominal_vectors(tiling.channels) +
                       kOutputTransform * filters + kCyclesPerPoint;
  const double filter_point =
      weights *
      (keeps_points ? kFilterFetch : kFilterTransform * ceil_div(tiles, blocking_of(tiling, false).tiles));
  return (point * tiles * tiling.points() + filter_point * tiling.filter_points()) * layer.op.group;
}

std::optional<Offer> offer(const Step& step, int tile, bool keeps_points) {
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  const std::optional<Tiling> tiling = layer ? Tiling::of(*layer, tile) : std::nullopt;
  if (!tiling) return std::nullopt;
  const int64_t kept = tiling->filter_points() * layer->op.group * tiling->channels * layer->filters;
  if (keeps_points && kept > kMostKeptFloats) return std::nullopt;
  return layer->offer(cycles_of(*layer, *tiling, keeps_points),
                      tiling->fold > 1 ? kAnyFloats : kChannelsLastFloats);
}

/// A block is some tiles of one group, and a task is a block and one strip of its filters. A thread's scratch
/// has the points of a block, the sums of a task, and what the transforms need.
class WinogradConv final : public ConvKernel {
 public:
  WinogradConv(const Step& step, int tile, bool keeps_points)
      : ConvKernel(step),
        tiling_(*Tiling::of(layer(), tile)),
        keeps_points_(keeps_points),
        blocking_(blocking_of(tiling_, keeps_points)),
        block_tiles_(std::min(blocking_.tiles, layer().samples * tiling_.tiles())),
        grid_(tiling_),
        filters_(layer(), tiling_, keeps_points, blocking_.strip_width, kSliceDepth),
        inputs_(layer(), tiling_, grid_, filters_.slices(), block_tiles_),
        outputs_(tiling_, grid_),
        strips_(std::ssize(filters_.strips()) / layer().op.group),
        sums_floats_(tiling_.points() * PointMatrices(block_tiles_, filters_.strips()[0].width).point_pitch) {
  }

  Footprint footprint() const override {
    return {filters_.packed_floats(), inputs_.block_floats() + sums_floats_ +
                                          std::max(filters_.scratch_floats(), inputs_.scratch_floats())};
  }
  void pack(float* memory) override { filters_.pack(memory); }

  void run(const Run& run) const override {
    const int64_t groups = layer().op.group;
    const Blocks blocks = {Partition::for_threads(samples(run) * grid_.tiles_in_sample(), block_tiles_,
                                                  groups * strips_, blocking_.overhead, run.pool.size()),
                           groups};
    if (strips_ > 1 && (!keeps_points_ || blocks.count() <= run.pool.size()))
      return run_in_rounds(run, blocks);
    run.for_each_part(
        blocks.count(), strips_,
        [&](int64_t block, float* scratch) {
          inputs_.transform(run, blocks.tiles(block), blocks.group(block), scratch, spare_in(scratch));
        },
        [&](int64_t block, int64_t strip, float* scratch) {
          Errands errands;
          if (const int64_t next = block + 1; next < blocks.count())
            inputs_.add_errands(run, blocks.tiles(next), blocks.group(next), strip, strips_, errands);
          compute(run, blocks, block, strip, scratch, errands, scratch);
        });
  }

 private:
  struct Blocks {
    Partition all_tiles;
    int64_t groups;

    int64_t count() const { return all_tiles.pieces * groups; }
    Range tiles(int64_t block) const { return all_tiles[block / groups]; }
    int64_t group(int64_t block) const { return block % groups; }
  };

  float* sums_in(float* scratch) const { return scratch + inputs_.block_floats(); }
  float* spare_in(float* scratch) const { return sums_in(scratch) + sums_floats_; }

  /// For blocks too large or too few for each thread to transform its own. In a round, the threads together
  /// fill each one's scratch with a block, and then share the tasks of those.
  void run_in_rounds(const Run& run, const Blocks& blocks) const {
    constexpr int64_t kPiecesForThread = 4;
    const int64_t threads = run.pool.size();
    for (int64_t first = 0; first < blocks.count(); first += threads) {
      const int64_t count = std::min(threads, blocks.count() - first);
      const int64_t pieces = ceil_div(kPiecesForThread * threads, count);
      run.for_each(count * pieces, [&](int64_t task, float* scratch) {
        const int64_t block = first + task / pieces;
        const Range tiles = blocks.tiles(block);
        const Range piece = Partition{tiles.count, pieces}[task % pieces];
        float* points = run.workers[block - first].scratch + piece.first * inputs_.matrices().tile_pitch;
        inputs_.transform(run, {tiles.first + piece.first, piece.count}, blocks.group(block), points,
                          spare_in(scratch));
      });
      run.for_each(count * strips_, [&](int64_t task, float* scratch) {
        Errands errands;
        compute(run, blocks, first + task / strips_, task % strips_, run.workers[task / strips_].scratch,
                errands, scratch);
      });
    }
  }

  void compute(const Run& run, const Blocks& blocks, int64_t block, int64_t strip_in_group,
               const float* points, Errands& errands, float* scratch) const {
    const Filters::Strip& strip = filters_.strips()[blocks.group(block) * strips_ + strip_in_group];
    const Range tiles = blocks.tiles(block);
    const Results y = results(run).from(0, strip.filters.first);
    const PointMatrices sums(tiles.count, strip.width);
    outputs_.add_errands(tiles, strip.filters.count, y, errands);
    errands.spread_over(tiling_.points() * std::ssize(filters_.slices()) * ceil_div(tiles.count, kTileRows) *
                        ceil_div(strip.width, loops_.panel_width));
    multiply(tiles.count, points, strip, sums, errands, scratch);
    outputs_.transform(tiles, strip.filters.count, sums_in(scratch), sums, filters_.bias(strip), y);
  }

  void multiply(int64_t tiles, const float* points, const Filters::Strip& strip, const PointMatrices& sums,
                Errands& errands, float* scratch) const {
    const WinogradAxis& vertical = tiling_.vertical.form();
    const WinogradAxis& horizontal = tiling_.horizontal.form();
    const PointMatrices& inputs = inputs_.matrices();
    PointProduct product = {
        .tiles = tiles, .width = strip.width, .inputs = {points, inputs.tile_pitch}, .errands = &errands};
    for (size_t i = 0; i < filters_.slices().size(); ++i) {
      const Filters::Slice slice = filters_.slice(strip, i);
      const size_t share = slice.next.size() / tiling_.points();
      product.depth = filters_.slices()[i].count;
      product.sums = sums_in(scratch);
      product.accumulates = i > 0;
      Source filters;
      for (int y = 0; y < vertical.points(); ++y) {
        if (vertical.filter_point(y) == y) filters = filters_.points(slice, y, spare_in(scratch));
        for (int x = 0; x < horizontal.points(); ++x) {
          product.filters = filters.at(horizontal.filter_point(x));
          // Kept filters are fetched a point ahead, and plain ones a slice ahead.
          product.upcoming_filters = keeps_points_
                                         ? std::span(product.filters + filters.pitch, filters.pitch)
                                         : slice.next.subspan((y * horizontal.points() + x) * share, share);
          product.upcoming_inputs = {product.inputs.data + inputs.point_pitch,
                                     static_cast<size_t>(tiles * inputs.tile_pitch)};
          loops_.multiply(product);
          product.inputs.data += inputs.point_pitch;
          product.sums += sums.point_pitch;
        }
      }
    }
  }

  const WinogradLoops& loops_ = select_winograd_loops();
  Tiling tiling_;
  bool keeps_points_;
  Blocking blocking_;
  int64_t block_tiles_;
  Grid grid_;
  Filters filters_;
  Inputs inputs_;
  Outputs outputs_;
  /// Of one group.
  int64_t strips_;
  int64_t sums_floats_;
};

}  // namespace
}  // namespace kiln::cpu::winograd

/// Each is named for its largest tile.
void kiln::cpu::add_winograd_tactics(Tactics& table) {
  for (const int tile : {4, 5, 6, 7}) {
    for (const bool keeps_points : {true, false}) {
      table.add({fmt::format("winograd_{}{}", tile, keeps_points ? "" : "_lean"),
                 [=](const Step& step) { return winograd::offer(step, tile, keeps_points); },
                 [=](const Step& step) {
                   return std::make_unique<winograd::WinogradConv>(step, tile, keeps_points);
                 }});
    }
  }
}
