// The inner loops of the CPU back end, compiled once for each instruction set. They work on blocks of floats
// that fit a cache, and know nothing of steps, threads or batches.
//
// Every element goes through the same arithmetic wherever it lies in a block, so results do not depend on how
// the work is divided. None of them touches memory outside the blocks that it is given.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "graph/ops/convolution.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"

namespace kiln::cpu {

/// Elements at data[row * pitch + column * stride]. Kernels are fastest with a stride of 1 or 0.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t pitch = 0;
  int64_t stride = 1;

  T* at(int64_t row, int64_t column = 0) const { return data + row * pitch + column * stride; }
  /// What lies below and right of an element. An absent matrix stays absent.
  Matrix from(int64_t row, int64_t column = 0) const {
    return {data ? at(row, column) : data, pitch, stride};
  }
  Matrix transposed() const { return {data, stride, pitch}; }
  operator Matrix<const T>() const { return {data, pitch, stride}; }
};
using Source = Matrix<const float>;
using Destination = Matrix<float>;

struct BlockSize {
  int64_t rows = 0;
  int64_t columns = 0;
};

constexpr int64_t kCacheLineFloats = kMemoryAlignment / sizeof(float);
/// A matrix product is computed in tiles of this many rows.
constexpr int kTileRows = 6;

/// Where a kernel's results go, and what is done to them on the way.
struct Results {
  Destination output;
  /// Null to store them as they are.
  const Epilogue* epilogue = nullptr;
  /// Absent unless the epilogue adds one.
  Source skip;

  Results from(int64_t row, int64_t column = 0) const {
    return {output.from(row, column), epilogue, skip.from(row, column)};
  }
};

/// The left factor of a product. Each row is in pieces, which lets a convolution read its taps where they
/// lie.
struct Rows {
  int64_t count = 0;
  int64_t pieces = 1;
  /// Elements in a piece.
  int64_t depth = 0;
  /// A piece starts at starts.at(row, piece) + offset; or, if there is a table, at
  /// table[piece * count + row] + offset.
  Source starts;
  const float* const* table = nullptr;
  int64_t offset = 0;
};

/// results = bias + rows * weights, for one panel of weights.
struct Product {
  Rows rows;
  int64_t columns = 0;
  /// One row for each element in a row of the left factor, padded to whole vectors.
  const float* weights = nullptr;
  /// Padded too. With none, the product is added to what the output holds.
  const float* bias = nullptr;
  Results results;
  /// Memory to bring into the cache meanwhile, for later products.
  std::span<const float> upcoming_weights;
  std::span<const float> upcoming_data;
};

/// A row of output pixels, each channel of which comes from the same channel of a window of input pixels.
struct WindowRow {
  int64_t channels = 0;
  /// The first input row under the windows, as pixels by channels.
  Source input;
  /// The input rows under the windows, padding aside, and the distance between them.
  int64_t input_rows = 0;
  int64_t row_pitch = 0;
  WindowAxis horizontal;
  Results results;
};

/// Winograd tiles side by side. In the transformed domain, each of a tile's points is a row of channels.
struct TileRun {
  /// Tiles by channels.
  BlockSize size;
  /// Of the image.
  int64_t height = 0;
  int64_t width = 0;
  /// The first tile's corner, which may be outside the image.
  int64_t top = 0;
  int64_t left = 0;
  /// A tile takes every step-th pixel.
  int64_t step = 1;
  /// The distance from one transformed point's matrix to the next.
  int64_t point_pitch = 0;
};

/// F(tile x tile, taps x taps), in the notation of Lavin and Gray.
struct WinogradShape {
  int tile;
  int taps;

  /// Of a tile's input, and of its square of transformed points.
  constexpr int side() const { return tile + taps - 1; }
};
/// Larger tiles gain little, since they overflow the cache, and each step up more than doubles the rounding
/// error.
constexpr WinogradShape kWinogradShapes[] = {{4, 3}, {5, 3}, {4, 2}, {5, 2}};

/// Transformed rows are padded to whole vectors.
struct WinogradTransforms {
  /// `filters` has a vector of each tap, then the next vector of each, until `count` filters are done. Each
  /// row of `points` receives one point of all of them.
  void (*weights)(int64_t count, const float* filters, Destination points);
  void (*input)(const TileRun& run, Source image, Destination points);
  void (*output)(const TileRun& run, Source points, const float* bias, const Results& image);
};

struct Microkernels {
  /// For people: "AVX-512".
  std::string_view name;
  /// Floats in a vector.
  int64_t lanes;
  /// The most columns in a Product.
  int64_t panel_width;

  void (*multiply)(const Product& product);
  /// For each of kWinogradShapes.
  std::array<WinogradTransforms, std::size(kWinogradShapes)> winograd;

  /// `weights` has a row of channels for each tap, padded to whole vectors, as is `bias`.
  void (*depthwise)(const WindowRow& row, Source weights, const float* bias);
  void (*max_pool)(const WindowRow& row);
  /// Each sum is divided by `counted_rows` times its pixel's `counted_columns`.
  void (*average_pool)(const WindowRow& row, float counted_rows, const float* counted_columns);
  /// One row of output pixels, from the rows of an image that `vertical` lists for it.
  void (*resize_row)(BlockSize size, Source image, int64_t width, const ResizeTaps& vertical, int64_t row,
                     const ResizeTaps& horizontal, Destination output);

  void (*unary)(const Activation& activation, BlockSize size, Source x, Destination y);
  /// For the functions that give floats.
  void (*binary)(BinaryFunction function, BlockSize size, Source a, Source b, Destination y);
  void (*copy)(BlockSize size, Source x, Destination y);

  /// Each row of x becomes one of y: a single element for `reduce`.
  void (*reduce)(Reduction reduction, BlockSize size, Source x, Destination y);
  void (*softmax)(bool log, BlockSize size, Source x, Destination y);
  /// `scale` and `bias` have a pitch of 0.
  void (*standardize)(float epsilon, BlockSize size, Source x, Source scale, Source bias, Destination y);
};

/// For select_instruction_set().
const Microkernels& select_microkernels();

}  // namespace kiln::cpu
