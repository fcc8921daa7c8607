// The sliding window that convolutions and pooling share.
#pragma once

#include <array>
#include <string>

#include "graph/op.h"

namespace kiln {

enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };
std::span<const std::string_view> enum_names(AutoPad);

/// A window's course along one axis, with nothing left implicit.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// From the first tap to the last.
  int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// The input position under a tap; outside [0, input) it is padding.
  int64_t position(int64_t output_index, int64_t tap) const {
    return output_index * stride + tap * dilation - pad_before;
  }
  /// Whether output i is made from input i alone.
  bool is_pointwise() const { return kernel == 1 && stride == 1 && pad_before == 0 && pad_after == 0; }
};

/// Always three axes: a window over fewer has trivial ones in front.
struct Geometry {
  std::array<WindowAxis, 3> axes;

  const WindowAxis& depth() const { return axes[0]; }
  const WindowAxis& height() const { return axes[1]; }
  const WindowAxis& width() const { return axes[2]; }
  int64_t taps() const { return depth().kernel * height().kernel * width().kernel; }
  int64_t input_pixels() const { return depth().input * height().input * width().input; }
  int64_t output_pixels() const { return depth().output * height().output * width().output; }

  /// `input` with these channels and the window's output sizes.
  Shape output_shape(const Shape& input, int64_t channels) const;
  /// "3x3/2"
  std::string label(size_t spatial_rank) const;

  /// Calls visit(tap, input_pixel) for each tap of an output pixel that is not padding. All are flat indices.
  template <class Visit>
  void for_each_tap(int64_t output_pixel, const Visit& visit) const {
    const auto& [d, h, w] = axes;
    for (int64_t i = 0; i < d.kernel; ++i) {
      const int64_t z = d.position(output_pixel / w.output / h.output, i);
      for (int64_t j = 0; j < h.kernel && z >= 0 && z < d.input; ++j) {
        const int64_t y = h.position(output_pixel / w.output % h.output, j);
        for (int64_t k = 0; k < w.kernel && y >= 0 && y < h.input; ++k) {
          const int64_t x = w.position(output_pixel % w.output, k);
          if (x >= 0 && x < w.input)
            visit((i * h.kernel + j) * w.kernel + k, (z * h.input + y) * w.input + x);
        }
      }
    }
  }
};

/// As ONNX gives it. Empty lists mean strides and dilations of 1 and no padding.
struct Window {
  Ints strides;
  Ints dilations;
  /// Before each axis, then after each.
  Ints pads;
  AutoPad auto_pad = AutoPad::kExplicit;

  void fields(Fields& field);
  /// The attributes for an input [N, C, spatial...], checked; outputs and automatic padding are left to do.
  Geometry explicit_axes(const Shape& input, std::span<const int64_t> kernel) const;
  Geometry resolve(const Shape& input, std::span<const int64_t> kernel, bool ceil_mode = false) const;
};

/// `values`, or `fallback` repeated if it is empty. Fails unless there are `count`, from `least` to 2^24.
Ints window_attribute(std::string_view name, const Ints& values, size_t count, int64_t fallback,
                      int64_t least);

}  // namespace kiln
