#include "graph/ops/resize.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/movement.h"

namespace kiln {
namespace {

/// A position that is whole or half on paper must not fall to the wrong side by so little.
constexpr double kRoundingError = 1e-9;

struct Stretch {
  double input;
  double output;
  double scale;
  /// The part that is cropped, as fractions.
  double start = 0;
  double end = 1;

  bool changes_nothing() const { return scale == 1 && start == 0 && end == 1; }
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
    case CoordinateMode::kTfCropAndResize:
      return std::lerp(axis.start, axis.end, axis.output > 1 ? x / (axis.output - 1) : 0.5) *
             (axis.input - 1);
  }
  return 0;
}

double nearest(NearestMode mode, double x) {
  if (const double half = std::round(2 * x) / 2; std::abs(x - half) < kRoundingError) x = half;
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
  if (op.mode == ResizeMode::kLinear) return std::max(1 - d, 0.0);
  if (d >= 2) return 0;
  const double a = op.cubic_coeff_a;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

Ints resized_axes(const Resize& op, size_t rank) {
  Ints axes = op.axes.empty() ? identity_permutation(rank) : op.axes;
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

/// The one scale of all the axes under a policy that keeps the aspect ratio; else nothing.
std::optional<double> common_scale(const Resize& op, const Shape& input) {
  if (op.aspect_policy == AspectPolicy::kStretch || op.sizes.empty()) return std::nullopt;
  const Ints listed = resized_axes(op, input.size());
  Reals ratios;
  for (size_t i = 0; i < listed.size(); ++i)
    ratios.push_back(static_cast<double>(op.sizes[i]) / static_cast<double>(input[listed[i]]));
  return op.aspect_policy == AspectPolicy::kNotLarger ? std::ranges::min(ratios) : std::ranges::max(ratios);
}

bool crops(const Resize& op) { return op.coordinates == CoordinateMode::kTfCropAndResize; }

Stretch stretch_along(const Resize& op, const Shape& input, const Shape& output, size_t axis) {
  Stretch stretch = {static_cast<double>(input[axis]), static_cast<double>(output[axis]), 1};
  const Ints listed = resized_axes(op, input.size());
  const size_t position = std::ranges::find(listed, axis) - listed.begin();
  if (position == listed.size()) return stretch;
  stretch.scale = op.scales.empty() ? common_scale(op, input).value_or(stretch.output / stretch.input)
                                    : op.scales[position];
  if (crops(op)) {
    stretch.start = op.roi[position];
    stretch.end = op.roi[listed.size() + position];
  }
  return stretch;
}

/// True where the output comes from outside the input. Its size is 1 along the axes that never do.
Tensor outside_mask(const Resize& op, const Shape& input, const Shape& output) {
  Tensor mask(DataType::kBool, {});
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Stretch stretch = stretch_along(op, input, output, axis);
    if (std::min(stretch.start, stretch.end) >= 0 && std::max(stretch.start, stretch.end) <= 1) continue;
    Shape shape(input.size(), 1);
    shape[axis] = output[axis];
    Tensor along(DataType::kBool, shape);
    for (int64_t i = 0; i < output[axis]; ++i) {
      const double x = source_coordinate(op.coordinates, static_cast<double>(i), stretch);
      along.values<bool>()[i] = x < -kRoundingError || x > stretch.input - 1 + kRoundingError;
    }
    mask = Op(Binary{BinaryFunction::kOr}).evaluate(std::vector{mask, along})[0];
  }
  return mask;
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

std::span<const std::string_view> enum_names(AspectPolicy) {
  static constexpr std::string_view kNames[] = {"stretch", "not_larger", "not_smaller"};
  return kNames;
}

std::span<const std::string_view> enum_names(ResizeMode) {
  static constexpr std::string_view kNames[] = {"nearest", "linear", "cubic"};
  return kNames;
}

std::span<const std::string_view> enum_names(CoordinateMode) {
  static constexpr std::string_view kNames[] = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};
  return kNames;
}

std::span<const std::string_view> enum_names(NearestMode) {
  static constexpr std::string_view kNames[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
  return kNames;
}

std::optional<ResizeTaps> Resize::taps(const Shape& input, const Shape& output, size_t axis) const {
  const Stretch stretch = stretch_along(*this, input, output, axis);
  if (stretch.changes_nothing()) return std::nullopt;

  // Antialiasing widens the filter by as much as the axis shrinks.
  const double narrowing = antialias ? std::min(stretch.scale, 1.0) : 1;
  const double reach = std::ceil((mode == ResizeMode::kCubic ? 2 : 1) / narrowing - kRoundingError);
  ResizeTaps result = {.count = mode == ResizeMode::kNearest ? 1 : 2 * static_cast<int64_t>(reach)};
  for (int64_t i = 0; i < output[axis]; ++i) {
    double x = source_coordinate(coordinates, static_cast<double>(i), stretch);
    if (crops(*this)) x = std::clamp(x, 0.0, stretch.input - 1);
    const double first = mode == ResizeMode::kNearest ? nearest(nearest_mode, x) : std::floor(x) + 1 - reach;
    double total = 0;
    for (int64_t t = 0; t < result.count; ++t) {
      const double source = first + static_cast<double>(t);
      const double inside = std::clamp(source, 0.0, stretch.input - 1);
      const bool excluded = exclude_outside &&
                            (mode == ResizeMode::kCubic || (mode == ResizeMode::kLinear && narrowing < 1)) &&
                            inside != source;
      result.indices.push_back(static_cast<int32_t>(inside));
      const double weight = excluded ? 0 : filter_weight(*this, std::abs(source - x) * narrowing);
      result.weights.push_back(static_cast<float>(weight));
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
  field("antialias", antialias);
  field("keep_aspect_ratio_policy", aspect_policy);
  field("roi", roi);
  field("extrapolates", extrapolates);
  field("extrapolation_value", extrapolation_value);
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
  for (const int64_t axis : listed) {
    if (std::ranges::count(listed, axis) > 1) fail("it names axis {} twice", axis);
  }
  const auto is_finite = [](double fraction) { return std::isfinite(static_cast<float>(fraction)); };
  if (crops(*this) && (roi.size() != 2 * listed.size() || !std::ranges::all_of(roi, is_finite))) {
    fail("tf_crop_and_resize needs a roi of {} finite numbers, but it is {}", 2 * listed.size(),
         to_string(Attribute(roi)));
  }
  const std::optional<double> scale = common_scale(*this, shape);
  for (size_t i = 0; i < listed.size(); ++i) {
    int64_t& size = shape[listed[i]];
    // In single precision, as the exporters that chose the scales count.
    float wanted = sizes.empty() ? std::floor(static_cast<float>(size) * static_cast<float>(scales[i]))
                                 : static_cast<float>(sizes[i]);
    if (scale) wanted = static_cast<float>(std::round(*scale * static_cast<double>(size)));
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
  if (extrapolates) {
    const Tensor outside = outside_mask(*this, inputs[0].shape(), outputs[0].shape());
    current =
        Op(Where{}).evaluate(std::vector{outside, make_tensor<float>({}, {extrapolation_value}), current})[0];
  }
  std::ranges::copy(current.values<float>(), outputs[0].values<float>().begin());
}

std::string Resize::label(InputTypes /*inputs*/) const {
  return fmt::format("Resize {}", enum_names(mode)[static_cast<size_t>(mode)]);
}

Replacement Resize::decompose(Emitter& emitter, const ValueIds& inputs) const {
  if (!extrapolates) return std::nullopt;
  Resize clamping = *this;
  clamping.extrapolates = false;
  const ValueId resized = emitter.emit(clamping, inputs);
  const Tensor outside = outside_mask(*this, emitter.shape_of(inputs[0]), emitter.shape_of(resized));
  if (outside.shape().empty()) return ValueIds{resized};
  const ValueId filler = emitter.emit_constant(make_tensor<float>({}, {extrapolation_value}));
  return ValueIds{emitter.emit(Where{}, {emitter.emit_constant(outside), filler, resized})};
}

bool Resize::works_along(InputTypes inputs, size_t /*input*/, size_t axis) const {
  return !stretch_along(*this, inputs[0].shape, infer(inputs)[0].shape, axis).changes_nothing();
}

}  // namespace kiln
