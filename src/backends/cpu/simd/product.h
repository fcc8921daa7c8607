// The matrix product under every dense convolution.
#pragma once

#include <span>

#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu {

/// A matrix product is computed in tiles of usually this many rows.
constexpr int kTileRows = 6;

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
  /// An entry of the table that stands for zeros. A tile leaves out a piece that has nothing else.
  const float* padding = nullptr;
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

struct ProductLoops {
  /// The columns of a Product that it is fastest with, and the most that it takes.
  int64_t panel_width;
  int64_t widest_panel;

  void (*multiply)(const Product& product);
};

/// For select_instruction_set().
const ProductLoops& select_product_loops();

}  // namespace kiln::cpu
