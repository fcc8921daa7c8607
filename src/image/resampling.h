// The arithmetic that makes a sample from a frame, as tables that the CPU's loops and the GPU's kernel
// follow.
#pragma once

#include "image/preprocess.h"
#include "image/taps.h"

namespace kiln {

/// A pixel has up to three components, such as Y, U and V, which are numbered through its planes.
struct PlaneFormat {
  int pixel_bytes;
  /// The first so many bytes of a pixel.
  int components;
  int subsampling;
};

std::span<const PlaneFormat> planes_of(PixelFormat format);

/// How a pixel's resized components become one channel of the input:
/// gain * (clamp(dot(weights, components) + bias, 0, 255) - mean) + offset.
struct ChannelFormula {
  std::array<float, 3> weights;
  float bias;
  float gain;
  float offset;
};

using ChannelFormulas = std::array<ChannelFormula, Image::kChannels>;

/// It is made again for each source, but keeps the tables that still apply.
class Resampling {
 public:
  /// Fails if the crop is empty or not inside the frame.
  void update(const PictureSource& source, const SampleLayout& input);

  std::span<const PlaneFormat> planes() const { return planes_; }
  /// The part of the input that shows the picture. The rest is padding.
  const Rectangle& covered() const { return covered_; }
  /// For each column and row of that part.
  const Taps& columns(size_t plane) const { return columns_[plane > 0]; }
  const Taps& rows(size_t plane) const { return rows_[plane > 0]; }
  const ChannelFormulas& picture() const { return picture_; }
  /// Their weights are zeros.
  const ChannelFormulas& padding() const { return padding_; }

 private:
  std::span<const PlaneFormat> planes_;
  Rectangle covered_;
  /// For the first plane, and for the others.
  std::array<Taps, 2> columns_;
  std::array<Taps, 2> rows_;
  ChannelFormulas picture_ = {};
  ChannelFormulas padding_ = {};
};

}  // namespace kiln
