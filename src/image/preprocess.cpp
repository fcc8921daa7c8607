#include "image/preprocess.h"

#include "base/tensor.h"
#include "image/simd/row_loops.h"

namespace kiln {
namespace {

/// Neighbouring bands both resize the rows between them, so a thread gets only a few.
constexpr int64_t kBandsPerThread = 4;
constexpr int64_t kFewestRowsInBand = 16;

struct SamplePlan {
  void update(const PictureSource& source, const SampleLayout& layout, int lanes) {
    resampling.update(source, layout);
    for (size_t plane = 0; plane < std::min(resampling.planes().size(), tables.size()); ++plane)
      tables[plane].update(resampling.columns(plane), resampling.planes()[plane], row_bytes(source, plane),
                           lanes);
  }

  int row_bytes(const PictureSource& source, size_t plane) const {
    const PlaneFormat& format = resampling.planes()[plane];
    return static_cast<int>(ceil_div(source.frame.width, format.subsampling)) * format.pixel_bytes;
  }

  Resampling resampling;
  /// For the first plane, and for the others.
  std::array<ColumnTable, 2> tables;
};

/// Gives the rows of one resized plane. It resizes the source's rows as they are needed, and keeps the last
/// few.
class PlaneResizer {
 public:
  void start(const RowLoops& loops, const PictureSource& source, const SamplePlan& plan, size_t plane) {
    loops_ = &loops;
    source_ = source.frame.planes[plane];
    row_bytes_ = plan.row_bytes(source, plane);
    table_ = &plan.tables[plane > 0];
    taps_ = &plan.resampling.rows(plane);
    held_.assign(taps_->widest, -1);
    blended_.resize(taps_->widest);
    const size_t floats = (held_.size() + 1) * row_floats();
    if (floats > memory_.size()) memory_ = Tensor(DataType::kFloat32, {static_cast<int64_t>(floats)});
  }

  /// Sets a line for each component, and returns the position after them.
  const float** get_row(size_t y, const float** lines) {
    const auto [first, count] = taps_->spans[y];
    const int next_first = taps_->spans[std::min(y + 1, taps_->spans.size() - 1)].first;
    for (int i = 0; i < count; ++i) {
      const int next = i + 1 < count ? first + i + 1 : std::max(next_first, first + count);
      blended_[i] = resized(first + i, next);
    }
    const float* row = blended_[0];
    if (count > 1) {
      float* sum = slot(held_.size());
      loops_->blend(std::span(blended_).first(count), taps_->weights_of(y), row_floats(), sum);
      row = sum;
    }
    for (int c = 0; c < table_->components; ++c) *lines++ = row + c * pitch();
    return lines;
  }

 private:
  int64_t pitch() const { return table_->vectors * loops_->lanes; }
  int64_t row_floats() const { return table_->components * pitch(); }
  float* slot(size_t index) { return static_cast<float*>(memory_.data()) + index * row_floats(); }

  /// `next` is the row that will be wanted after it, if there is one.
  const float* resized(int y, int next) {
    const size_t index = y % held_.size();
    if (std::exchange(held_[index], y) == y) return slot(index);
    const uint8_t* row = source_.data + y * source_.stride;
    const Taps::Span& last = taps_->spans.back();
    const uint8_t* next_row = next < last.first + last.count ? source_.data + next * source_.stride : row;
    std::array<uint8_t, ColumnTable::kWindowBytes> widened = {};
    if (row_bytes_ < std::ssize(widened)) {
      std::copy_n(row, row_bytes_, widened.begin());
      row = widened.data();
    }
    loops_->resize(*table_, row, next_row, slot(index), pitch());
    return slot(index);
  }

  const RowLoops* loops_ = nullptr;
  Frame::Plane source_;
  int row_bytes_ = 0;
  const ColumnTable* table_ = nullptr;
  const Taps* taps_ = nullptr;
  /// A slot for each row that is held, and one for their blend.
  Tensor memory_;
  /// Which row of the source each slot holds.
  std::vector<int> held_;
  std::vector<const float*> blended_;
};

/// What one thread needs to write a band of a sample's rows.
class BandWriter {
 public:
  struct Band {
    Tensor& batch;
    const SampleLayout& layout;
    int64_t sample;
    int64_t top;
    int64_t bottom;
  };

  void write(const RowLoops& loops, const PictureSource& source, const SamplePlan& plan, const Band& band) {
    const Resampling& resampling = plan.resampling;
    const SampleLayout& layout = band.layout;
    const std::span<PlaneResizer> planes(planes_.data(), resampling.planes().size());
    for (size_t plane = 0; plane < planes.size(); ++plane) planes[plane].start(loops, source, plan, plane);
    zeros_.resize(layout.width);
    const Lines blank = {zeros_.data(), zeros_.data(), zeros_.data()};
    const Rectangle& covered = resampling.covered();
    const Tensor& mean = source.transform->mean;
    const size_t element_bytes = size_of(band.batch.type());

    for (int64_t y = band.top; y < band.bottom; ++y) {
      const auto write_pixels = [&](int64_t x, int64_t end, const Lines& lines,
                                    const ChannelFormulas& formulas) {
        if (x == end) return;
        loops.write(
            lines, formulas,
            {static_cast<char*>(band.batch.data()) + layout.offset(band.sample, 0, y, x) * element_bytes,
             band.batch.type(), layout, end - x,
             mean ? &mean.values<float>()[y * layout.width + x] : nullptr});
      };
      int64_t x = 0;
      if (y >= covered.y && y < covered.y + covered.height) {
        Lines lines = blank;
        const float** next = lines.data();
        for (PlaneResizer& plane : planes) next = plane.get_row(y - covered.y, next);
        x = covered.x + covered.width;
        write_pixels(0, covered.x, blank, resampling.padding());
        write_pixels(covered.x, x, lines, resampling.picture());
      }
      write_pixels(x, layout.width, blank, resampling.padding());
    }
  }

 private:
  using Lines = std::array<const float*, 3>;

  std::array<PlaneResizer, 3> planes_;
  std::vector<float> zeros_;
};

}  // namespace

struct Preprocessor::State {
  const RowLoops& loops = select_row_loops();
  /// By sample.
  std::vector<SamplePlan> plans;
  /// By thread.
  std::vector<BandWriter> writers;
};

Preprocessor::Preprocessor() : state_(std::make_unique<State>()) {}
Preprocessor::~Preprocessor() = default;

void Preprocessor::run(std::span<const PictureSource> sources, Tensor& batch, AxisOrder order,
                       ThreadPool& pool) {
  const SampleLayout layout(batch.shape(), order);
  const int64_t samples = std::ssize(sources);
  KILN_CHECK(samples <= batch.shape()[0] && (is_float(batch.type()) || batch.type() == DataType::kUint8));
  if (samples == 0) return;
  State& state = *state_;
  state.plans.resize(std::max(state.plans.size(), sources.size()));
  state.writers.resize(pool.size());
  pool.for_each(samples, [&](int64_t sample, int /*thread*/) {
    state.plans[sample].update(sources[sample], layout, state.loops.lanes);
  });

  const int64_t bands =
      std::min(ceil_div(pool.size() * kBandsPerThread, samples), ceil_div(layout.height, kFewestRowsInBand));
  pool.for_each(samples * bands, [&](int64_t task, int thread) {
    const int64_t sample = task / bands;
    const int64_t band = task % bands;
    state.writers[thread].write(
        state.loops, sources[sample], state.plans[sample],
        {batch, layout, sample, layout.height * band / bands, layout.height * (band + 1) / bands});
  });
}

void preprocess(std::span<const Image> images, Tensor& batch, AxisOrder order, ThreadPool& pool,
                const PictureTransform& transform) {
  std::vector<PictureSource> sources;
  for (const Image& image : images)
    sources.push_back({frame_of(image), {0, 0, image.width(), image.height()}, &transform});
  Preprocessor().run(sources, batch, order, pool);
}

}  // namespace kiln
