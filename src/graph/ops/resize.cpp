#include "graph/ops/resize.h"

#include "graph/ops/movement.h"

namespace kiln {
namespace {

struct Stretch {
  double input;
  double output;
  double scale;
};

double source_coordinate(CoordinateMode mode, double x, const Stretch& axis) {
  const double centred = (x + 0.5) / axis.scale - 0.5;
  switch (mode) {
    case CoordinateMode::kHalfPixel: return centred;
    case CoordinateMode::kHalfPixelSymmetric: return centred + (axis.input - axis.output / axis.scale) / 2;
    case CoordinateMode::kPytorchHalfPixel: return axis.output > 1 ? centred : 0;
    case CoordinateMode::kAlignCorners: return axis.output > 1 ? x * (axis.input - 1) / (axis.output - 1) : 0;
    case CoordinateMode::kAsymmetric: return x / axis.scale;
    case CoordinateMode::kTfHalfPixelForNn: return centred + 0.5;
  }
  return 0;
}

double nearest(NearestMode mode, double x) {
  // A position that is whole or half on paper must not fall to the wrong side by a rounding error.
  if (const double half = std::round(2 * x) / 2; std::abs(x - half) < 1e-9) x = half;
  switch (mode) {
    case NearestMode::kRoundPreferFloor: return std::ceil(x - 0.5);
    case NearestMode::kRoundPreferCeil: return std::floor(x + 0.5);
    case NearestMode::kFloor: return std::floor(x);
    case NearestMode::kCeil: return std::ceil(x);
  }
  return 0;
}

/// The weight of a sample `d` away. The cubic is Keys's.
double filter_weight(const Resize& op, double d) {
  if (op.mode == ResizeMode::kNearest) return 1;
  if (op.mode == ResizeMode::kLinear) return 1 - d;
  const double a = op.cubic_coeff_a;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

Ints resized_axes(const Resize& op, size_t rank) {
  Ints axes = op.axes.empty() ? identity_permutation(rank) : op.axes;
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

Tensor resize_axis(const Tensor& input, size_t axis, const ResizeTaps& taps) {
  Shape shape = input.shape();
  const int64_t size = shape[axis];
  const int64_t inner = row_major_strides(shape)[axis];
  shape[axis] = static_cast<int64_t>(taps.indices.size()) / taps.count;
  Tensor output(DataType::kFloat32, shape);
  const std::span<const float> x = input.values<float>();
  const std::span<float> y = output.values<float>();
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t line = i / inner / shape[axis] * size * inner + i % inner;
    const int64_t first = i / inner % shape[axis] * taps.count;
    for (int64_t t = first; t < first + taps.count; ++t)
      y[i] += taps.weights[t] * x[line + taps.indices[t] * inner];
  }
  return output;
}

}  // namespace

std::span<const std::string_view> enum_names(ResizeMode) {
  static constexpr std::string_view kNames[] = {"nearest", "linear", "cubic"};
  return kNames;
}

std::span<const std::string_view> enum_names(CoordinateMode) {
  static constexpr std::string_view kNames[] = {"half_pixel",         "half_pixel_symmetric",
                                                "pytorch_half_pixel", "align_corners",
                                                "asymmetric",         "tf_half_pixel_for_nn"};
  return kNames;
}

std::span<const std::string_view> enum_names(NearestMode) {
  static constexpr std::string_view kNames[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
  return kNames;
}

std::optional<ResizeTaps> Resize::taps(const Shape& input, const Shape& output, size_t axis) const {
  Stretch stretch = {static_cast<double>(input[axis]), static_cast<double>(output[axis]), 0};
  stretch.scale = stretch.output / stretch.input;
  const Ints listed = resized_axes(*this, input.size());
  const size_t position = std::ranges::find(listed, axis) - listed.begin();
  if (position < scales.size()) stretch.scale = scales[position];
  if (stretch.scale == 1) return std::nullopt;

  ResizeTaps result = {.count = mode == ResizeMode::kNearest ? 1 : mode == ResizeMode::kLinear ? 2 : 4};
  for (int64_t i = 0; i < output[axis]; ++i) {
    const double x = source_coordinate(coordinates, static_cast<double>(i), stretch);
    const double first = mode == ResizeMode::kNearest ? nearest(nearest_mode, x)
                                                      : std::floor(x) - (mode == ResizeMode::kCubic ? 1 : 0);
    double total = 0;
    for (int64_t t = 0; t < result.count; ++t) {
      const double source = first + static_cast<double>(t);
      const double inside = std::clamp(source, 0.0, stretch.input - 1);
      const bool excluded = exclude_outside && mode == ResizeMode::kCubic && inside != source;
      result.indices.push_back(static_cast<int32_t>(inside));
      result.weights.push_back(excluded ? 0 : static_cast<float>(filter_weight(*this, std::abs(source - x))));
      total += result.weights.back();
    }
    for (float& weight : std::span(result.weights).last(result.count))
      weight = static_cast<float>(weight / total);
  }
  return result;
}

void Resize::fields(Fields& field) {
  field("scales", scales);
  field.sizing("sizes", sizes);
  field("axes", axes);
  field("mode", mode);
  field("coordinate_transformation_mode", coordinates);
  field("nearest_mode", nearest_mode);
  field("cubic_coeff_a", cubic_coeff_a);
  field("exclude_outside", exclude_outside);
}

TensorTypes Resize::infer(InputTypes inputs) const {
  require_floats(inputs);
  Shape shape = inputs[0].shape;
  if (element_count(shape) == 0) fail("the input {} is empty", to_string(shape));
  const Ints listed = resized_axes(*this, shape.size());
  if (scales.size() + sizes.size() != listed.size() || (!scales.empty() && !sizes.empty())) {
    fail("it needs {} scales or {} sizes, but has {} and {}", listed.size(), listed.size(), scales.size(),
         sizes.size());
  }
  for (size_t i = 0; i < listed.size(); ++i) {
    int64_t& size = shape[listed[i]];
    // In single precision, as the exporters that chose the scales count.
    const float wanted = sizes.empty() ? std::floor(static_cast<float>(size) * static_cast<float>(scales[i]))
                                       : static_cast<float>(sizes[i]);
    if (!(wanted >= 1 && wanted <= 0x1p24F)) fail("it cannot resize an axis from {} to {}", size, wanted);
    size = static_cast<int64_t>(wanted);
  }
  return {{DataType::kFloat32, shape}};
}

void Resize::evaluate(Inputs inputs, Outputs outputs) const {
  Tensor current = inputs[0];
  for (size_t axis = 0; axis < current.shape().size(); ++axis) {
    if (const auto along = taps(inputs[0].shape(), outputs[0].shape(), axis))
      current = resize_axis(current, axis, *along);
  }
  std::ranges::copy(current.values<float>(), outputs[0].values<float>().begin());
}

std::string Resize::label(InputTypes /*inputs*/) const {
  return fmt::format("Resize {}", enum_names(mode)[static_cast<size_t>(mode)]);
}

}  // namespace kiln
