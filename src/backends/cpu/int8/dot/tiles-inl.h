// The loops of a product, for the instruction set whose attribute the including file has named KILN_TARGET.
//
// A `Dot` says how to multiply quads:
//   kLanes, kRows, kVectors     the sums in a vector, and the tile that fits the registers
//   load_sums, store_sums       between memory and a vector of running sums
//   load_weights, broadcast     a quad for each lane; one quad for all lanes
//   add(sums, quad, weights)    the sums plus each lane's dot product
#pragma once

#include <cstring>

#include "backends/cpu/int8/dot/products.h"

#define KILN_DOT_INLINE KILN_TARGET __attribute__((always_inline)) inline
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define KILN_DOT_UNROLL _Pragma("GCC unroll 8")

namespace kiln::cpu::int8 {
// Each instruction set needs copies of its own.
namespace {

KILN_DOT_INLINE int32_t load_quad(const char* from) {
  int32_t quad = 0;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}

template <class Dot, int kRows, int kVectors, class Sums>
KILN_DOT_INLINE void add_quad(Sums (&sums)[kRows][kVectors], const char* rows, int64_t pitch,
                              const char* weights) {
  decltype(Dot::load_weights(weights)) columns[kVectors];
  KILN_DOT_UNROLL
  for (int i = 0; i < kVectors; ++i) columns[i] = Dot::load_weights(weights + i * Dot::kLanes * kQuadBytes);
  KILN_DOT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const auto quad = Dot::broadcast(rows + row * pitch);
    KILN_DOT_UNROLL
    for (int i = 0; i < kVectors; ++i) sums[row][i] = Dot::add(sums[row][i], quad, columns[i]);
  }
}

/// Memory to fetch, a step for every two quads. It may reach beyond its buffer.
struct Upcoming {
  uintptr_t address;
  int64_t step;
};

template <class Dot, int kRows, int kVectors>
KILN_TARGET __attribute__((noinline)) void multiply_tile(const IntegerProduct& product, int64_t first_row,
                                                         Upcoming& upcoming) {
  constexpr int64_t kWeightBytes = kVectors * Dot::kLanes * kQuadBytes;
  const QuadRows& rows = product.rows;
  decltype(Dot::load_sums(product.start)) sums[kRows][kVectors];
  KILN_DOT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    KILN_DOT_UNROLL
    for (int i = 0; i < kVectors; ++i)
      sums[row][i] =
          Dot::load_sums(product.start + (first_row + row) * product.start_pitch + i * Dot::kLanes);
  }

  const char* weights = product.weights;
  auto [address, step] = upcoming;
  for (int64_t piece = 0; piece < rows.pieces; ++piece) {
    const char* quads = rows.data + first_row * rows.pitch + piece * rows.piece_pitch;
    const char* const pairs_end = quads + rows.depth / 2 * 2 * kQuadBytes;
    for (; quads != pairs_end; quads += 2 * kQuadBytes, weights += 2 * kWeightBytes, address += step) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
      add_quad<Dot>(sums, quads, rows.pitch, weights);
      add_quad<Dot>(sums, quads + kQuadBytes, rows.pitch, weights + kWeightBytes);
    }
    if (rows.depth % 2 != 0) {
      add_quad<Dot>(sums, quads, rows.pitch, weights);
      weights += kWeightBytes;
    }
  }
  upcoming.address = address;

  const int64_t pitch = product.sums_pitch;
  int32_t* const results = product.sums + first_row * pitch;
  KILN_DOT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    KILN_DOT_UNROLL
    for (int i = 0; i < kVectors; ++i) Dot::store_sums(sums[row][i], results + row * pitch + i * Dot::kLanes);
  }
}

/// Multiplies `count` tiles of `rows` rows each, which is at most kRows.
template <class Dot, int kRows, int kVectors>
void multiply_tiles(const IntegerProduct& product, int64_t first_row, int64_t rows, int64_t count,
                    Upcoming& upcoming) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return multiply_tiles<Dot, kRows - 1, kVectors>(product, first_row, rows, count, upcoming);
  }
  for (int64_t i = 0; i < count; ++i)
    multiply_tile<Dot, kRows, kVectors>(product, first_row + i * kRows, upcoming);
}

template <class Dot, int kVectors = Dot::kVectors>
void multiply(const IntegerProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.vectors < kVectors) return multiply<Dot, kVectors - 1>(product);
  }
  constexpr int64_t kWeightBytes = kVectors * Dot::kLanes * kQuadBytes;
  constexpr int64_t kCacheLine = 64;
  // Tiles of nearly equal height, since a very low one waits for its loads.
  const int64_t tiles = (product.rows.count + Dot::kRows - 1) / Dot::kRows;
  const int64_t rows = product.rows.count / tiles;
  const int64_t taller = product.rows.count % tiles;
  // Between them they fetch as many weights as they use.
  const int64_t share = (2 * kWeightBytes + tiles - 1) / tiles;
  Upcoming upcoming = {
      reinterpret_cast<uintptr_t>(product.weights) + product.rows.pieces * product.rows.depth * kWeightBytes,
      share < kCacheLine ? share : kCacheLine};
  multiply_tiles<Dot, Dot::kRows, kVectors>(product, 0, rows + 1, taller, upcoming);
  multiply_tiles<Dot, Dot::kRows, kVectors>(product, taller * (rows + 1), rows, tiles - taller, upcoming);
}

}  // namespace
}  // namespace kiln::cpu::int8
