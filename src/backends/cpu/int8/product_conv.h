// INT8 convolutions as matrix products of windows by filters. They differ in where they find the windows.
#pragma once

#include "backends/cpu/int8/conv_layer.h"
#include "backends/cpu/int8/panels.h"

namespace kiln::cpu::int8 {

/// The sizes of a layer's product, if a window is in `pieces` of neighbouring elements.
struct ProductShape {
  ProductShape(const Int8ConvLayer& layer, int64_t pieces);

  int64_t quads() const { return pieces * piece_quads; }
  int64_t filter_bytes() const { return quads() * kQuadBytes; }

  Encoding encoding;
  Panels panels;
  int64_t pieces;
  /// Each piece is padded to whole quads, with weights of zero.
  int64_t piece_quads;
  /// Of all groups.
  int64_t weight_bytes;
  /// A task makes some pixels for one part of a group's filters, which is so many strips.
  int64_t part_strips;
  int64_t parts;
  /// The most pixels that meet a panel at once.
  int64_t run_pixels;
  /// For the products alone.
  double cycles;
};

class ProductConv : public Int8ConvKernel {
 public:
  void pack(float* memory) override;

 protected:
  /// Fetching the filters once more takes about as long as using them on this many pixels.
  static constexpr int64_t kBlockOverhead = 8;

  ProductConv(const Step& step, int64_t pieces) : Int8ConvKernel(step), shape_(layer(), pieces) {}

  const ProductShape& shape() const { return shape_; }
  Footprint footprint_with(int64_t window_bytes) const {
    return {floats_for(shape_.weight_bytes), sums_floats() + floats_for(window_bytes)};
  }
  char* windows_in(float* scratch) const { return reinterpret_cast<char*>(scratch + sums_floats()); }

  /// Copies input into rows of `y`, whose pitch is in bytes.
  void encode(BlockSize size, Bytes x, Matrix<char> y) const;
  /// Writes this many elements of padding.
  void pad(int64_t count, char* y) const {
    shape_.encoding.fill(layer().data().quantization.zero_point, count, y);
  }
  /// Makes one part of one group's results, for the pixels from `pixel` on.
  void multiply(const QuadRows& windows, int64_t group, int64_t part, const Outputs& outputs, int64_t pixel,
                float* scratch) const;

 private:
  int64_t sums_floats() const { return shape_.run_pixels * Panels::kStripWidth; }
  char* weights_of(int64_t group, Range panel) const {
    return weights_ + (group * shape_.panels.padded_filters() + panel.first) * shape_.filter_bytes();
  }
  template <class T>
  void pack_as();

  ProductShape shape_;
  const Multiplier& multiplier_ = shape_.encoding.multiplier(select_dot_products());
  char* weights_ = nullptr;
  AlignedArray<int32_t> offsets_;
};

}  // namespace kiln::cpu::int8
