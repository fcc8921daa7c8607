// Operators that interpolate an image at computed positions. Any number is a safe position, even NaN.
#pragma once

#include <array>

#include "graph/op.h"

namespace kiln {

/// The pixels along one axis that make a sample, and their weights. Those outside the image are left out.
class SampleTaps {
 public:
  struct Tap {
    int64_t position;
    float weight;
  };

  void add(int64_t position, float weight) { taps_[count_++] = {position, weight}; }
  const Tap* begin() const { return taps_.data(); }
  const Tap* end() const { return taps_.data() + count_; }
  bool empty() const { return count_ == 0; }

 private:
  std::array<Tap, 4> taps_ = {};
  size_t count_ = 0;
};

enum class GridMode { kLinear, kNearest, kCubic };
std::span<const std::string_view> enum_names(GridMode);

enum class GridPadding { kZeros, kBorder, kReflection };
std::span<const std::string_view> enum_names(GridPadding);

/// Inputs: an image [N, C, spatial...] and a grid [N, output..., one coordinate for each spatial axis].
/// Coordinates start with the last axis, and span the image from -1 to 1. NaN counts as far before its start.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  static constexpr Arity kInputs = {2, 2};
  static constexpr size_t kMostSpatialAxes = 3;
  GridMode mode = GridMode::kLinear;
  GridPadding padding_mode = GridPadding::kZeros;
  /// Whether -1 and 1 are the centres of the outer pixels, not their outer edges.
  bool align_corners = false;

  /// Along an axis of `size` pixels.
  SampleTaps taps(float coordinate, int64_t size) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t axis) const;
};

/// kMax is ONNX's: the largest weighted pixel of any sample, not the largest sample.
enum class RoiPooling { kAverage, kMax };
std::span<const std::string_view> enum_names(RoiPooling);

/// Inputs: an image [N, C, H, W], regions [R, 4] as x1, y1, x2, y2, and the sample of each region [R], which
/// is clamped. The output is [R, C, output_height, output_width]: each bin pools a grid of bilinear samples.
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  static constexpr Arity kInputs = {3, 3};
  RoiPooling mode = RoiPooling::kAverage;
  int64_t output_height = 1;
  int64_t output_width = 1;
  /// Samples along each side of a bin; 0 means one for each pixel that it spans.
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;
  /// Whether pixel centres are at halves. If not, a region is also at least one pixel wide and high.
  bool half_pixel = true;

  /// The samples of one bin along one axis.
  struct Samples {
    int64_t size;
    float start;
    float step;
    int64_t count;
    /// Those that are worth a visit, so that a huge region takes no longer than the image. If any are left
    /// out, they lie outside, and so does the nearest one that is not.
    int64_t first;
    int64_t end;

    SampleTaps taps(int64_t sample) const;
  };
  /// For one of `bins` between two coordinates of a region, along an axis of `size` pixels.
  Samples samples(float low, float high, int64_t bin, int64_t bins, int64_t size) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t axis) const;
};

}  // namespace kiln
