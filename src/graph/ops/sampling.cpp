#include "graph/ops/sampling.h"

namespace kiln {
namespace {

/// Unlike std::clamp, it makes NaN `low`.
float confine(float value, float low, float high) { return value > low ? std::min(value, high) : low; }

/// Keys' kernel with a = -0.75, at a distance of up to 2.
float cubic_weight(float distance) {
  constexpr float kA = -0.75F;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((distance - 5) * distance + 8) * distance * kA - 4 * kA;
}

/// The pixel that stands for any position, or nothing for a zero.
std::optional<int64_t> padded(const GridSample& op, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (op.padding_mode == GridPadding::kZeros) return std::nullopt;
  if (op.padding_mode == GridPadding::kBorder || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  // A mirror on a pixel's edge shows that pixel again; one through its centre does not.
  const int64_t period = 2 * (op.align_corners ? size - 1 : size);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase - (op.align_corners ? 0 : 1);
}

/// `pixels` is one channel of one sample, with an axis of `sizes` for each of `taps`.
double interpolate(const float* pixels, std::span<const int64_t> sizes, std::span<const SampleTaps> taps) {
  if (taps.empty()) return *pixels;
  const int64_t stride = element_count(sizes.subspan(1));
  double sum = 0;
  for (const auto& [position, weight] : taps[0])
    sum += weight * interpolate(pixels + position * stride, sizes.subspan(1), taps.subspan(1));
  return sum;
}

/// `pixels` is one channel of one sample.
double pool_bin(RoiPooling mode, const float* pixels, const RoiAlign::Samples& rows,
                const RoiAlign::Samples& columns) {
  double sum = 0;
  std::optional<float> largest;
  const auto take = [&](float term) {
    sum += term;
    largest = std::max(largest.value_or(term), term);
  };
  for (int64_t row = rows.first; row < rows.end; ++row) {
    for (int64_t column = columns.first; column < columns.end; ++column) {
      if (rows.taps(row).empty() || columns.taps(column).empty()) take(0);
      for (const SampleTaps::Tap& y : rows.taps(row)) {
        for (const SampleTaps::Tap& x : columns.taps(column))
          take(y.weight * x.weight * pixels[y.position * columns.size + x.position]);
      }
    }
  }
  if (mode == RoiPooling::kMax) return largest.value_or(0);
  return sum / static_cast<double>(std::max<int64_t>(rows.count * columns.count, 1));
}

}  // namespace

std::span<const std::string_view> enum_names(GridMode) {
  static constexpr std::string_view kNames[] = {"linear", "nearest", "cubic"};
  return kNames;
}

std::span<const std::string_view> enum_names(GridPadding) {
  static constexpr std::string_view kNames[] = {"zeros", "border", "reflection"};
  return kNames;
}

SampleTaps GridSample::taps(float coordinate, int64_t size) const {
  constexpr float kFarthest = 0x1p30F;
  const float scaled = (coordinate + 1) * static_cast<float>(align_corners ? size - 1 : size);
  const float centre = confine((align_corners ? scaled : scaled - 1) / 2, -kFarthest, kFarthest);
  const float whole = mode == GridMode::kNearest ? std::nearbyint(centre) : std::floor(centre);
  const float fraction = centre - whole;
  SampleTaps result;
  const auto add = [&](int64_t step, float weight) {
    if (const auto position = padded(*this, static_cast<int64_t>(whole) + step, size))
      result.add(*position, weight);
  };
  if (mode == GridMode::kNearest) {
    add(0, 1);
  } else if (mode == GridMode::kLinear) {
    add(0, 1 - fraction);
    add(1, fraction);
  } else {
    for (int step = -1; step <= 2; ++step)
      add(step, cubic_weight(std::abs(static_cast<float>(step) - fraction)));
  }
  return result;
}

void GridSample::fields(Fields& field) {
  field("mode", mode);
  field("padding_mode", padding_mode);
  field("align_corners", align_corners);
}

TensorTypes GridSample::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Shape& image = inputs[0].shape;
  const Shape& grid = inputs[1].shape;
  if (image.size() < 3 || image.size() > 2 + kMostSpatialAxes)
    fail("the input is {}, and needs from 1 to {} spatial axes", to_string(image), kMostSpatialAxes);
  if (grid.size() != image.size() || grid[0] != image[0] || grid.back() != std::ssize(image) - 2) {
    fail("a grid of {} does not fit an input of {}: it needs the same rank and batch, and {} coordinates",
         to_string(grid), to_string(image), image.size() - 2);
  }
  if (element_count(std::span(image).subspan(2)) == 0) fail("the input {} has no pixels", to_string(image));
  Shape output = {image[0], image[1]};
  output.insert(output.end(), grid.begin() + 1, grid.end() - 1);
  return {{DataType::kFloat32, output}};
}

void GridSample::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const std::span<const int64_t> sizes = std::span(shape).subspan(2);
  const int64_t points = element_count(std::span(outputs[0].shape()).subspan(2));
  std::vector<SampleTaps> axes(sizes.size());
  float* result = outputs[0].values<float>().data();
  for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
    const float* pixels = &inputs[0].values<float>()[plane * element_count(sizes)];
    const float* coordinate = &inputs[1].values<float>()[plane / shape[1] * points * sizes.size()];
    for (int64_t point = 0; point < points; ++point) {
      for (size_t axis = sizes.size(); axis-- > 0;) axes[axis] = taps(*coordinate++, sizes[axis]);
      *result++ = static_cast<float>(interpolate(pixels, sizes, axes));
    }
  }
}

bool GridSample::works_along(InputTypes inputs, size_t input, size_t axis) const {
  return input == 0 ? axis >= 2 : axis + 1 == inputs[1].shape.size();
}

std::span<const std::string_view> enum_names(RoiPooling) {
  static constexpr std::string_view kNames[] = {"avg", "max"};
  return kNames;
}

SampleTaps RoiAlign::Samples::taps(int64_t sample) const {
  const float centre = start + (static_cast<float>(sample) + 0.5F) * step;
  SampleTaps result;
  if (centre >= -1 && centre <= static_cast<float>(size)) {
    const float inside = confine(centre, 0, static_cast<float>(size - 1));
    const int64_t before = std::min(static_cast<int64_t>(inside), size - 1);
    const float fraction = inside - static_cast<float>(before);
    result.add(before, 1 - fraction);
    result.add(std::min(before + 1, size - 1), fraction);
  }
  return result;
}

RoiAlign::Samples RoiAlign::samples(float low, float high, int64_t bin, int64_t bins, int64_t size) const {
  constexpr float kMostSamples = 0x1p22F;  // A float still tells them apart.
  const float shift = half_pixel ? 0.5F : 0;
  const float origin = low * spatial_scale - shift;
  const float length = high * spatial_scale - shift - origin;
  const float bin_length = (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  const float start = origin + static_cast<float>(bin) * bin_length;
  if (sampling_ratio > 0)
    return {size, start, bin_length / static_cast<float>(sampling_ratio), sampling_ratio, 0, sampling_ratio};

  const float count = confine(std::ceil(bin_length), 0, kMostSamples);
  const float step = bin_length / std::max(count, 1.0F);
  const auto samples_before = [&](float position, float margin) {
    return static_cast<int64_t>(confine((position - start) / step + margin, 0, count));
  };
  return {size,
          start,
          step,
          static_cast<int64_t>(count),
          samples_before(-1, -2),
          samples_before(static_cast<float>(size), 3)};
}

void RoiAlign::fields(Fields& field) {
  field("mode", mode);
  field("output_height", output_height);
  field("output_width", output_width);
  field("sampling_ratio", sampling_ratio);
  field("spatial_scale", spatial_scale);
  field("half_pixel", half_pixel);
}

TensorTypes RoiAlign::infer(InputTypes inputs) const {
  constexpr int64_t kLargestRatio = 256;
  require_floats(inputs.first(2));
  const Shape& image = inputs[0].shape;
  const Shape& regions = inputs[1].shape;
  if (image.size() != 4 || element_count(image) == 0)
    fail("the input is {}, and needs 4 axes that are not empty", to_string(image));
  if (regions.size() != 2 || regions[1] != 4)
    fail("the regions are {}, not rows of 4 coordinates", to_string(regions));
  if (inputs[2].type != DataType::kInt64 && inputs[2].type != DataType::kInt32)
    fail("the batch indices are {}, not int32 or int64", to_string(inputs[2].type));
  if (inputs[2].shape != Shape{regions[0]})
    fail("it has {} regions but batch indices of {}", regions[0], to_string(inputs[2].shape));
  if (output_height < 1 || output_width < 1)
    fail("an output of {}x{} bins is empty", output_height, output_width);
  if (sampling_ratio < 0 || sampling_ratio > kLargestRatio)
    fail("sampling_ratio is {}, and must be from 0 to {}", sampling_ratio, kLargestRatio);
  return {{DataType::kFloat32, {regions[0], image[1], output_height, output_width}}};
}

void RoiAlign::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const Ints owners = to_vector<int64_t>(inputs[2]);
  Ints index(4);
  for (float& result : outputs[0].values<float>()) {
    const float* box = &inputs[1].values<float>()[index[0] * 4];
    const int64_t plane = std::clamp<int64_t>(owners[index[0]], 0, shape[0] - 1) * shape[1] + index[1];
    result = static_cast<float>(pool_bin(mode, &inputs[0].values<float>()[plane * shape[2] * shape[3]],
                                         samples(box[1], box[3], index[2], output_height, shape[2]),
                                         samples(box[0], box[2], index[3], output_width, shape[3])));
    next_index(index, outputs[0].shape());
  }
}

bool RoiAlign::works_along(InputTypes /*inputs*/, size_t input, size_t axis) const {
  return input == 0 ? axis != 1 : axis != 0;
}

}  // namespace kiln
