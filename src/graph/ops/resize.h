#pragma once

#include "graph/op.h"

namespace kiln {

enum class ResizeMode { kNearest, kLinear, kCubic };
enum class CoordinateMode {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNn,
  kTfCropAndResize
};
enum class NearestMode { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
enum class AspectPolicy { kStretch, kNotLarger, kNotSmaller };
std::span<const std::string_view> enum_names(AspectPolicy);
std::span<const std::string_view> enum_names(ResizeMode);
std::span<const std::string_view> enum_names(CoordinateMode);
std::span<const std::string_view> enum_names(NearestMode);

/// Resizing along one axis: output[i] = sum over t < count of weights[i * count + t] * input[indices[i *
/// count + t]]. Kernels work from these tables, so that each mode is written once.
struct ResizeTaps {
  int64_t count = 1;
  std::vector<int32_t> indices;
  std::vector<float> weights;
};

/// ONNX's Resize, with its attribute names.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  static constexpr Arity kInputs = {1, 1};
  /// One of the two, for each of `axes`; no `axes` means all.
  Reals scales;
  Ints sizes;
  Ints axes;
  ResizeMode mode = ResizeMode::kNearest;
  CoordinateMode coordinates = CoordinateMode::kHalfPixel;
  NearestMode nearest_mode = NearestMode::kRoundPreferFloor;
  float cubic_coeff_a = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  AspectPolicy aspect_policy = AspectPolicy::kStretch;
  /// The part that kTfCropAndResize takes: the starts along `axes` and then the ends, as fractions.
  Reals roi;
  /// Whether what is cropped from outside the input is `extrapolation_value`, rather than the nearest edge.
  bool extrapolates = false;
  float extrapolation_value = 0;

  /// Nothing for an axis that stays as it is.
  std::optional<ResizeTaps> taps(const Shape& input, const Shape& output, size_t axis) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t axis) const;
};

}  // namespace kiln
