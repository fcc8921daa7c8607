// Convolution by Winograd's minimal filtering. Tiles of the input and the filters are transformed to squares
// of points; there the convolution is one matrix product, tiles by channels by filters, for each point.
#include "backends/cpu/simd/product.h"
#include "backends/cpu/winograd/cost.h"
#include "backends/cpu/winograd/filters.h"
#include "backends/cpu/winograd/inputs.h"
#include "backends/cpu/winograd/outputs.h"

namespace kiln::cpu::winograd {
namespace {

/// A layer keeps its transformed filters only up to this many floats.
constexpr int64_t kMostKeptFloats = 5 << 18;
/// A longer sum would be a little faster, and round worse.
constexpr int64_t kSliceDepth = 128;
/// A transform that threads share is cut into so many pieces for each.
constexpr int64_t kPiecesForThread = 4;

std::optional<Offer> offer(const Step& step, int tile, bool keeps_points) {
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  const std::optional<Tiling> tiling = layer ? Tiling::of(*layer, tile) : std::nullopt;
  if (!tiling) return std::nullopt;
  const int64_t kept = tiling->filter_points() * tiling->groups * tiling->channels * tiling->filters;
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
        strips_(std::ssize(filters_.strips()) / tiling_.groups),
        sums_floats_(tiling_.points() * PointMatrices(block_tiles_, filters_.strips()[0].width).point_pitch) {
  }

  Footprint footprint() const override {
    return {filters_.packed_floats(), inputs_.block_floats() + sums_floats_ +
                                          std::max(filters_.scratch_floats(), inputs_.scratch_floats())};
  }
  void pack(float* memory) override { filters_.pack(memory); }

  void run(const Run& run) const override {
    const int64_t threads = run.pool.size();
    const int64_t groups = tiling_.groups;
    const int64_t tiles = samples(run) * grid_.tiles_in_sample();
    // Smaller blocks would spend most of their time on fetching or transforming the filters.
    const Blocks fewest = {Partition::at_most(tiles, block_tiles_), groups};
    if (fewest.count() * strips_ < threads) return run_by_rows(run, fewest);
    const Blocks blocks = {
        Partition::for_threads(tiles, block_tiles_, groups * strips_, blocking_.overhead, threads), groups};
    if (strips_ > 1 && (!keeps_points_ || blocks.count() <= threads)) return run_in_rounds(run, blocks);
    run_apart(run, blocks);
  }

 private:
  struct Blocks {
    Partition all_tiles;
    int64_t groups;

    int64_t count() const { return all_tiles.pieces * groups; }
    Range tiles(int64_t block) const { return all_tiles[block / groups]; }
    int64_t group(int64_t block) const { return block % groups; }
  };

  struct Task {
    Range tiles;
    const Filters::Strip& strip;
    /// The block's.
    const float* points;
    float* sums;

    PointMatrices sum_matrices() const { return {tiles.count, strip.width}; }
  };

  float* spare_in(float* scratch) const { return scratch + inputs_.block_floats() + sums_floats_; }

  /// Its points and its sums are in these threads' scratch.
  Task task_of(const Blocks& blocks, int64_t block, int64_t strip, const float* points, float* sums) const {
    return {blocks.tiles(block), filters_.strips()[blocks.group(block) * strips_ + strip], points,
            sums + inputs_.block_floats()};
  }

  /// Each thread takes whole blocks through its own cache.
  void run_apart(const Run& run, const Blocks& blocks) const {
    run.for_each_part(
        blocks.count(), strips_,
        [&](int64_t block, float* scratch) {
          inputs_.transform(run, blocks.tiles(block), blocks.group(block), scratch, spare_in(scratch));
        },
        [&](int64_t block, int64_t strip, float* scratch) {
          Errands errands;
          if (const int64_t next = block + 1; next < blocks.count())
            inputs_.add_errands(run, blocks.tiles(next), blocks.group(next), strip, strips_, errands);
          complete(run, task_of(blocks, block, strip, scratch, scratch), errands, scratch);
        });
  }

  /// For blocks that are large or few, so that several threads work on each.
  void run_in_rounds(const Run& run, const Blocks& blocks) const {
    for (int64_t first = 0; first < blocks.count(); first += run.pool.size()) {
      const Range round = {first, std::min<int64_t>(run.pool.size(), blocks.count() - first)};
      transform_together(run, blocks, round);
      run.for_each(round.count * strips_, [&](int64_t task, float* scratch) {
        const int64_t block = task / strips_;
        Errands errands;
        complete(run, task_of(blocks, first + block, task % strips_, run.workers[block].scratch, scratch),
                 errands, scratch);
      });
    }
  }

  /// For fewer tasks than threads, which share each one's rows of points.
  void run_by_rows(const Run& run, const Blocks& blocks) const {
    const int64_t tasks = blocks.count() * strips_;
    const auto task_at = [&](int64_t index) {
      const int64_t block = index % blocks.count();
      return task_of(blocks, block, index / blocks.count(), run.workers[block].scratch,
                     run.workers[index].scratch);
    };
    transform_together(run, blocks, {0, blocks.count()});
    run.for_each(tasks * tiling_.vertical.form().points(), [&](int64_t index, float* scratch) {
      Errands none;
      multiply(task_at(index % tasks), {index / tasks, 1}, none, scratch);
    });
    const int64_t pieces = ceil_div(kPiecesForThread * run.pool.size(), tasks);
    run.for_each(tasks * pieces, [&](int64_t index, float* /*scratch*/) {
      const Task task = task_at(index / pieces);
      write(run, task, Partition{task.tiles.count, pieces}[index % pieces]);
    });
  }

  /// All threads fill the scratch of the first few, each with the points of one of `some` blocks.
  void transform_together(const Run& run, const Blocks& blocks, Range some) const {
    const int64_t pieces = ceil_div(kPiecesForThread * run.pool.size(), some.count);
    run.for_each(some.count * pieces, [&](int64_t task, float* scratch) {
      const int64_t block = some.first + task / pieces;
      const Range tiles = blocks.tiles(block);
      const Range piece = Partition{tiles.count, pieces}[task % pieces];
      float* points = run.workers[task / pieces].scratch + piece.first * inputs_.matrices().tile_pitch;
      inputs_.transform(run, {tiles.first + piece.first, piece.count}, blocks.group(block), points,
                        spare_in(scratch));
    });
  }

  void complete(const Run& run, const Task& task, Errands& errands, float* scratch) const {
    const Range filters = task.strip.filters;
    outputs_.add_errands(task.tiles, filters.count, results(run).from(0, filters.first), errands);
    errands.spread_over(tiling_.points() * std::ssize(filters_.slices()) *
                        ceil_div(task.tiles.count, kTileRows) *
                        ceil_div(task.strip.width, loops_.panel_width));
    multiply(task, {0, tiling_.vertical.form().points()}, errands, scratch);
    write(run, task, {0, task.tiles.count});
  }

  /// Makes the sums of some rows of points.
  void multiply(const Task& task, Range rows, Errands& errands, float* scratch) const {
    const WinogradAxis& horizontal = tiling_.horizontal.form();
    const PointMatrices& inputs = inputs_.matrices();
    const int64_t sums_pitch = task.sum_matrices().point_pitch;
    PointProduct product = {.tiles = task.tiles.count, .width = task.strip.width, .errands = &errands};
    for (size_t i = 0; i < filters_.slices().size(); ++i) {
      const Filters::Slice slice = filters_.slice(task.strip, i);
      const size_t share = slice.next.size() / tiling_.points();
      product.depth = filters_.slices()[i].count;
      product.accumulates = i > 0;
      Source filters;
      for (int y = rows.first; y < rows.end(); ++y) {
        const int filter_row = tiling_.vertical.form().filter_point(y);
        if (y == filter_row || y == rows.first)
          filters = filters_.points(slice, filter_row, spare_in(scratch));
        for (int x = 0; x < horizontal.points(); ++x) {
          const int64_t point = y * horizontal.points() + x;
          product.inputs = {task.points + (i * tiling_.points() + point) * inputs.point_pitch,
                            inputs.tile_pitch};
          product.filters = filters.at(horizontal.filter_point(x));
          product.sums = task.sums + point * sums_pitch;
          // Kept filters are fetched a point ahead, and plain ones a slice ahead.
          product.upcoming_filters = keeps_points_ ? std::span(product.filters + filters.pitch, filters.pitch)
                                                   : slice.next.subspan(point * share, share);
          product.upcoming_inputs =
              std::span(product.inputs.data + inputs.point_pitch, product.tiles * inputs.tile_pitch);
          loops_.multiply(product);
        }
      }
    }
  }

  /// Turns the sums of some of the task's tiles into results.
  void write(const Run& run, const Task& task, Range some) const {
    const Range filters = task.strip.filters;
    outputs_.transform({task.tiles.first + some.first, some.count}, filters.count,
                       task.sums + some.first * task.strip.width, task.sum_matrices(),
                       filters_.bias(task.strip), results(run).from(0, filters.first));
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
  for (const int tile : {2, 4, 5, 6, 7}) {
    for (const bool keeps_points : {true, false}) {
      table.add({fmt::format("winograd_{}{}", tile, keeps_points ? "" : "_lean"),
                 [=](const Step& step) { return winograd::offer(step, tile, keeps_points); },
                 [=](const Step& step) {
                   return std::make_unique<winograd::WinogradConv>(step, tile, keeps_points);
                 }});
    }
  }
}
