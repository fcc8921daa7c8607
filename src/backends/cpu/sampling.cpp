// GridSample and RoiAlign. All channels of a pixel share its taps, so both work channels-last.
#include "graph/ops/sampling.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/partition.h"

namespace kiln::cpu {
namespace {

using Tap = SampleTaps::Tap;

std::optional<Offer> sampling_offer(const Step& step) {
  if (!step.inputs[0].shape[1].is_fixed()) return std::nullopt;
  return Offer{streaming_microseconds(step),
               {kChannelsLastFloats, kAnyFloats, {Need::Order::kAny, DataType::kInt64}},
               kChannelsLastFloats};
}

/// An operand's sizes and strides at the run's batch.
struct Axes {
  static constexpr size_t kMostAxes = 2 + GridSample::kMostSpatialAxes;
  std::array<int64_t, kMostAxes> sizes = {};
  std::array<int64_t, kMostAxes> strides = {};

  Axes(const Layout& operand, const Run& run) {
    for (size_t axis = 0; axis < operand.rank(); ++axis) {
      sizes[axis] = operand.shape[axis].at(run.batch);
      strides[axis] = operand.strides[axis].at(run.batch);
    }
  }
};

using Position = std::array<int64_t, Axes::kMostAxes>;

/// Calls body(position, channels) for each pixel of a channels-last output, on the run's threads.
template <class Body>
void for_each_pixel(const Run& run, const Layout& output, const Body& body) {
  constexpr int64_t kFloatsInTask = 4096;
  Axes axes(output, run);
  const int64_t channels = std::exchange(axes.sizes[1], 1);
  const std::span<const int64_t> shape = std::span(axes.sizes).first(output.rank());
  const Partition tasks = Partition::at_most(element_count(shape), ceil_div(kFloatsInTask, channels));
  run.for_each(tasks.pieces, [&](int64_t task, float* /*scratch*/) {
    Position position = {};
    int64_t digits = tasks[task].first;
    for (size_t axis = shape.size(); axis-- > 0; digits /= shape[axis]) position[axis] = digits % shape[axis];
    for (int64_t left = tasks[task].count; left > 0; --left) {
      float* pixel = run.address(output);
      for (size_t axis = 0; axis < shape.size(); ++axis) pixel += position[axis] * axes.strides[axis];
      body(position, std::span(pixel, channels));
      next_index(std::span(position).first(shape.size()), shape);
    }
  });
}

void add_weighted(std::span<float> sums, float weight, const float* pixel) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * pixel[i];
}

/// Adds every combination of the taps, each axis of which has one of `strides`.
void add_taps(std::span<float> sums, float weight, const float* pixel, std::span<const SampleTaps> taps,
              const int64_t* strides) {
  for (const Tap& tap : taps[0]) {
    const float* next = pixel + tap.position * *strides;
    if (taps.size() == 1) {
      add_weighted(sums, weight * tap.weight, next);
    } else {
      add_taps(sums, weight * tap.weight, next, taps.subspan(1), strides + 1);
    }
  }
}

class GridSampleKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    return step.op.as<GridSample>() == nullptr ? std::nullopt : sampling_offer(step);
  }

  explicit GridSampleKernel(const Step& step) : op_(*step.op.as<GridSample>()), step_(step) {}

  void run(const Run& run) const override {
    const Axes image(step_.inputs[0], run);
    const Axes grid(step_.inputs[1], run);
    const size_t spatial = step_.inputs[0].rank() - 2;
    for_each_pixel(run, step_.outputs[0], [&](const Position& position, std::span<float> sums) {
      const float* point = run.address(step_.inputs[1]) + position[0] * grid.strides[0];
      for (size_t axis = 0; axis < spatial; ++axis) point += position[2 + axis] * grid.strides[1 + axis];
      std::array<SampleTaps, GridSample::kMostSpatialAxes> taps;
      for (size_t axis = spatial; axis-- > 0; point += grid.strides[1 + spatial])
        taps[axis] = op_.taps(*point, image.sizes[2 + axis]);
      std::ranges::fill(sums, 0.0F);
      add_taps(sums, 1, run.address(step_.inputs[0]) + position[0] * image.strides[0],
               std::span(taps).first(spatial), &image.strides[2]);
    });
  }

 private:
  const GridSample& op_;
  const Step& step_;
};

class RoiAlignKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    return step.op.as<RoiAlign>() == nullptr ? std::nullopt : sampling_offer(step);
  }

  explicit RoiAlignKernel(const Step& step) : op_(*step.op.as<RoiAlign>()), step_(step) {}

  void run(const Run& run) const override {
    const Axes image(step_.inputs[0], run);
    const Axes regions(step_.inputs[1], run);
    const Axes owners(step_.inputs[2], run);
    for_each_pixel(run, step_.outputs[0], [&](const Position& position, std::span<float> results) {
      const Source box = {run.address(step_.inputs[1]) + position[0] * regions.strides[0],
                          regions.strides[1]};
      const int64_t owner = run.address<int64_t>(step_.inputs[2])[position[0] * owners.strides[0]];
      const int64_t sample = std::clamp<int64_t>(owner, 0, image.sizes[0] - 1);
      const Bin bin = {
          {run.address(step_.inputs[0]) + sample * image.strides[0], image.strides[2], image.strides[3]},
          op_.samples(*box.at(1), *box.at(3), position[2], op_.output_height, image.sizes[2]),
          op_.samples(*box.at(0), *box.at(2), position[3], op_.output_width, image.sizes[3])};
      (op_.mode == RoiPooling::kMax ? maximum : average)(bin, results);
    });
  }

 private:
  struct Bin {
    Source pixels;
    RoiAlign::Samples rows;
    RoiAlign::Samples columns;

    /// Calls visit(weight, pixel) for each tap. Returns whether it has samples, and all are in the image.
    template <class Visit>
    bool for_each_tap(const Visit& visit) const {
      bool is_inside = rows.first < rows.end && columns.first < columns.end;
      for (int64_t row = rows.first; row < rows.end; ++row) {
        const SampleTaps ys = rows.taps(row);
        for (int64_t column = columns.first; column < columns.end; ++column) {
          const SampleTaps xs = columns.taps(column);
          is_inside = is_inside && !ys.empty() && !xs.empty();
          for (const Tap& y : ys) {
            for (const Tap& x : xs) visit(y.weight * x.weight, pixels.at(y.position, x.position));
          }
        }
      }
      return is_inside;
    }
  };

  static void average(const Bin& bin, std::span<float> results) {
    const float share = 1 / static_cast<float>(std::max<int64_t>(bin.rows.count * bin.columns.count, 1));
    std::ranges::fill(results, 0.0F);
    bin.for_each_tap([&](float weight, const float* pixel) { add_weighted(results, weight * share, pixel); });
  }

  static void maximum(const Bin& bin, std::span<float> results) {
    std::ranges::fill(results, -std::numeric_limits<float>::infinity());
    const bool is_inside = bin.for_each_tap([&](float weight, const float* pixel) {
      for (size_t i = 0; i < results.size(); ++i) results[i] = std::max(results[i], weight * pixel[i]);
    });
    if (is_inside) return;
    for (float& result : results) result = std::max(result, 0.0F);
  }

  const RoiAlign& op_;
  const Step& step_;
};

}  // namespace

void add_sampling_tactics(Tactics& table) {
  table.add({"grid_sample", GridSampleKernel::offer, make_kernel<GridSampleKernel>});
  table.add({"roi_align", RoiAlignKernel::offer, make_kernel<RoiAlignKernel>});
}

}  // namespace kiln::cpu
