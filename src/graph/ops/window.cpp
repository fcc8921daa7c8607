#include "graph/ops/window.h"

namespace kiln {

std::span<const std::string_view> enum_names(AutoPad) {
  static constexpr std::string_view kNames[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
  return kNames;
}

Ints window_attribute(std::string_view name, const Ints& values, size_t count, int64_t fallback,
                      int64_t least) {
  constexpr int64_t kMost = 1 << 24;
  Ints result = values.empty() ? Ints(count, fallback) : values;
  if (result.size() != count) fail("'{}' needs {} values but has {}", name, count, result.size());
  for (const int64_t value : result) {
    if (value < least || value > kMost) fail("'{}' has {}, outside {} to {}", name, value, least, kMost);
  }
  return result;
}

Shape Geometry::output_shape(const Shape& input, int64_t channels) const {
  Shape shape = {input[0], channels};
  for (const WindowAxis& axis : std::span(axes).last(input.size() - 2)) shape.push_back(axis.output);
  return shape;
}

std::string Geometry::label(size_t spatial_rank) const {
  Shape kernel;
  for (const WindowAxis& axis : std::span(axes).last(spatial_rank)) kernel.push_back(axis.kernel);
  if (height().stride != width().stride && spatial_rank > 1) {
    return fmt::format("{}/{}x{}", to_string(kernel), height().stride, width().stride);
  }
  return width().stride == 1 ? to_string(kernel) : fmt::format("{}/{}", to_string(kernel), width().stride);
}

void Window::fields(Fields& field) {
  field("strides", strides);
  field("dilations", dilations);
  field("pads", pads);
  field("auto_pad", auto_pad);
}

Geometry Window::explicit_axes(const Shape& input, std::span<const int64_t> kernel) const {
  if (input.size() < 3 || input.size() > 5) {
    fail("the input must have 3 to 5 dimensions, but is {}", to_string(input));
  }
  const size_t rank = input.size() - 2;
  const Ints sizes = window_attribute("kernel_shape", Ints(kernel.begin(), kernel.end()), rank, 0, 1);
  element_count(sizes);
  const Ints steps = window_attribute("strides", strides, rank, 1, 1);
  const Ints gaps = window_attribute("dilations", dilations, rank, 1, 1);
  const Ints padding =
      window_attribute("pads", auto_pad == AutoPad::kExplicit ? pads : Ints(), 2 * rank, 0, 0);
  Geometry geometry;
  for (size_t i = 0; i < rank; ++i) {
    if (input[2 + i] == 0) fail("the input {} has no pixels", to_string(input));
    geometry.axes[3 - rank + i] = {.input = input[2 + i],
                                   .kernel = sizes[i],
                                   .stride = steps[i],
                                   .dilation = gaps[i],
                                   .pad_before = padding[i],
                                   .pad_after = padding[rank + i]};
  }
  return geometry;
}

Geometry Window::resolve(const Shape& input, std::span<const int64_t> kernel, bool ceil_mode) const {
  Geometry geometry = explicit_axes(input, kernel);
  for (WindowAxis& axis : geometry.axes) {
    if (auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower) {
      const int64_t last_start = (ceil_div(axis.input, axis.stride) - 1) * axis.stride;
      const int64_t total = std::max<int64_t>(0, last_start + axis.span() - axis.input);
      axis.pad_before = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
      axis.pad_after = total - axis.pad_before;
    }
    const int64_t padded = axis.input + axis.pad_before + axis.pad_after;
    const int64_t room = padded - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
    if (room < 0) fail("the input {} is too small for a window of {}", to_string(input), axis.span());
    axis.output = room / axis.stride + 1;
    // Rounding up must not add a window that starts beyond the input.
    if (ceil_mode && axis.position(axis.output - 1, 0) >= axis.input) --axis.output;
  }
  return geometry;
}

}  // namespace kiln
