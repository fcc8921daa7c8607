#include "backends/cpu/pipeline/pipeline.h"

#include <array>

namespace kiln::cpu {
namespace {

/// What the L2 caches of a few cores hold.
constexpr int64_t kCachedFloats = 512 << 10;

int64_t choose_band_lines(const Stages& stages) {
  // Enough pixels to make fetching a layer's weights worth while, and enough work to hide the calls.
  constexpr int64_t kLeastPixels = 96;
  constexpr int64_t kLeastFloats = 8192;
  const Stage::Output& last = stages.back()->output();
  int64_t floats = 0;
  bool has_weights = false;
  for (const std::unique_ptr<Stage>& stage : stages) {
    const auto& [height, width, channels] = stage->output();
    floats = std::max(floats, height * width * channels.count);
    has_weights |= stage->packed_floats() > 0;
  }
  const int64_t lines = std::max(has_weights ? ceil_div(kLeastPixels, last.width) : 1,
                                 ceil_div(kLeastFloats * last.height, floats));
  return std::min(lines, last.height);
}

/// Pixels that are a large power of two apart would compete for a few sets of the cache.
int64_t ring_pitch(int64_t channels) {
  return channels % (4 * kCacheLineFloats) == 0 ? staggered(channels) : channels;
}

using LinesByStage = std::array<Range, Pipeline::kMostStages>;

/// The lines of each stage's output that go into these of the last one's.
void trace_lines(const Stages& stages, Range lines, LinesByStage& result) {
  for (size_t i = stages.size() - 1; i > 0; --i) {
    result[i] = lines;
    lines = lines.count > 0 ? stages[i]->lines_read(lines) : Range();
  }
  result[0] = lines;
}

}  // namespace

Pipeline::Pipeline(const Step& step, std::vector<Stages> slices)
    : input_(step.inputs[0]),
      input_pitch_(input_.pixel_pitch()),
      output_(step.outputs[0]),
      is_output_cold_(element_count(step.output_shape()) > kCachedFloats),
      slices_(std::move(slices)),
      band_lines_(choose_band_lines(slices_[0])),
      rings_(slices_[0].size() - 1) {
  const Stages& stages = slices_[0];
  KILN_CHECK(stages.size() <= kMostStages);
  int64_t lines = band_lines_;
  for (size_t i = rings_.size(); i-- > 0;) {
    const Stage::Output& made = stages[i]->output();
    const int64_t pitch = ring_pitch(made.channels.count);
    lines = stages[i + 1]->most_lines_read(lines);
    rings_[i] = {scratch_floats_, pitch, made.width * pitch, lines};
    scratch_floats_ += round_up(lines * made.width * pitch, kCacheLineFloats);
  }
}

Footprint Pipeline::footprint() const {
  Footprint footprint = {.scratch = scratch_floats_};
  for (const Stages& stages : slices_) {
    for (const std::unique_ptr<Stage>& stage : stages)
      footprint.packed += round_up(stage->packed_floats(), kCacheLineFloats);
  }
  return footprint;
}

void Pipeline::pack(float* memory) {
  for (const Stages& stages : slices_) {
    for (const std::unique_ptr<Stage>& stage : stages) {
      stage->pack(memory);
      memory += round_up(stage->packed_floats(), kCacheLineFloats);
    }
  }
}

void Pipeline::run(const Run& run) const {
  const int64_t height = slices_[0].back()->output().height;
  const int64_t images = output_.samples(run) * std::ssize(slices_);
  const int64_t threads_per_image = ceil_div(run.pool.size(), images);
  const int64_t bands = std::min(round_up(ceil_div(height, band_lines_), threads_per_image), height);
  // Unlike a Partition this spreads the longer ones out, so that all threads' shares are alike.
  const auto lines_of = [&](int64_t band) {
    const int64_t first = band * height / bands;
    return Range{first, (band + 1) * height / bands - first};
  };
  for (Worker& worker : run.workers) worker.prepared_block = -1;
  run.pool.for_each(images * bands, [&](int64_t index, int thread) {
    Worker& worker = run.workers[thread];
    const int64_t image = index / bands;
    const int64_t band = index % bands;
    Task task = {image / std::ssize(slices_), slices_[image % slices_.size()], lines_of(band)};
    if (std::exchange(worker.prepared_block, index) == index - 1 && band > 0)
      task.previous = lines_of(band - 1);
    make_band(run, task, worker.scratch);
  });
}

void Pipeline::make_band(const Run& run, const Task& task, float* scratch) const {
  LinesByStage needed;
  LinesByStage present;
  trace_lines(task.stages, task.lines, needed);
  trace_lines(task.stages, task.previous.value_or(Range()), present);
  Lines input = input_lines(run, task.sample);
  for (size_t i = 0; i < rings_.size(); ++i) {
    const Stage& stage = *task.stages[i];
    const Ring& ring = rings_[i];
    const Lines output = {{scratch + ring.offset, ring.pitch}, ring.line_pitch, ring.slots};
    for (int64_t line = std::max(needed[i].first, present[i].end()); line < needed[i].end();) {
      const int64_t slot = output.slot_of(line);
      const int64_t count = std::min(needed[i].end() - line, ring.slots - slot);
      const Destination place = {scratch + ring.offset + slot * ring.line_pitch, ring.pitch};
      stage.make({input, {line, count}, stage.results(run, task.sample, line, place)});
      line += count;
    }
    input = output;
  }
  const Stage& last = *task.stages.back();
  const Destination place = output_.in(run).from(last.output().first_pixel(task.sample, task.lines.first),
                                                 last.output().channels.first);
  last.make({input, task.lines, last.results(run, task.sample, task.lines.first, place), is_output_cold_});
}

Lines Pipeline::input_lines(const Run& run, int64_t sample) const {
  const int64_t height = input_.shape[2].fixed;
  if (input_pitch_) {
    const int64_t line_pitch = input_.shape[3].fixed * *input_pitch_;
    return {{run.address(input_) + sample * height * line_pitch, *input_pitch_}, line_pitch, height};
  }
  const auto stride = [&](int axis) { return input_.strides[axis].at(run.batch); };
  return {{run.address(input_) + sample * stride(0), stride(3), stride(1)}, stride(2), height};
}

}  // namespace kiln::cpu
