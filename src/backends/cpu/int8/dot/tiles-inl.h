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

/// Where a tile's sums start from: one row for all, or the sums so far.
struct Start {
  const int32_t* data;
  int64_t pitch;
};

/// Memory to fetch, a step for every two quads. It may reach beyond its buffer.
struct Upcoming {
  uintptr_t address;
  int64_t step;
};

/// A part of a product's depth, whose weights stay in the L1 cache while all rows pass by.
struct Slice {
  const int32_t* places;
  int64_t depth;
  const char* weights;
  Start start;
  Upcoming upcoming;
};

template <class Dot, int kRows, int kVectors, class Sums>
KILN_DOT_INLINE void add_quad(Sums (&sums)[kRows][kVectors], const char* const (&rows)[kRows], int64_t place,
                              const char* weights) {
  decltype(Dot::load_weights(weights)) columns[kVectors];
  KILN_DOT_UNROLL
  for (int i = 0; i < kVectors; ++i) columns[i] = Dot::load_weights(weights + i * Dot::kLanes * kQuadBytes);
  KILN_DOT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const auto quad = Dot::broadcast(rows[row] + place);
    KILN_DOT_UNROLL
    for (int i = 0; i < kVectors; ++i) sums[row][i] = Dot::add(sums[row][i], quad, columns[i]);
  }
}

/// The rows from `first` to `end`, which are whole tiles.
template <class Dot, int kRows, int kVectors>
KILN_TARGET __attribute__((noinline)) void multiply_tiles(const IntegerProduct& product, Slice& slice,
                                                          int64_t first, int64_t end) {
  constexpr int64_t kWeightBytes = kVectors * Dot::kLanes * kQuadBytes;
  for (; first < end; first += kRows) {
    decltype(Dot::load_sums(product.start)) sums[kRows][kVectors];
    const char* rows[kRows];
    const int32_t* start = slice.start.data + first * slice.start.pitch;
    KILN_DOT_UNROLL
    for (int row = 0; row < kRows; ++row, start += slice.start.pitch) {
      rows[row] = product.rows.data + product.rows.starts[first + row];
      KILN_DOT_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[row][i] = Dot::load_sums(start + i * Dot::kLanes);
    }

    const char* weights = slice.weights;
    const int32_t* place = slice.places;
    const int32_t* const pairs_end = place + (slice.depth & ~1);
    auto [address, step] = slice.upcoming;
    for (; place != pairs_end; place += 2, weights += 2 * kWeightBytes, address += step) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
      add_quad<Dot>(sums, rows, place[0], weights);
      add_quad<Dot>(sums, rows, place[1], weights + kWeightBytes);
    }
    if (slice.depth % 2 != 0) add_quad<Dot>(sums, rows, *place, weights);
    slice.upcoming.address = address;

    const int64_t pitch = product.sums_pitch;
    int32_t* results = product.sums + first * pitch;
    KILN_DOT_UNROLL
    for (int row = 0; row < kRows; ++row, results += pitch) {
      KILN_DOT_UNROLL
      for (int i = 0; i < kVectors; ++i) Dot::store_sums(sums[row][i], results + i * Dot::kLanes);
    }
  }
}

/// The rows from `first` to `end` as one tile, of at most kRows.
template <class Dot, int kRows, int kVectors>
void multiply_low_tile(const IntegerProduct& product, Slice& slice, int64_t first, int64_t end) {
  if constexpr (kRows > 1) {
    if (end - first < kRows) return multiply_low_tile<Dot, kRows - 1, kVectors>(product, slice, first, end);
  }
  multiply_tiles<Dot, kRows, kVectors>(product, slice, first, end);
}

template <class Dot, int kVectors>
void multiply_slice(const IntegerProduct& product, Slice& slice) {
  constexpr int kRows = Dot::kRows;
  const int64_t count = product.rows.count;
  const int64_t rest = count % kRows;
  // A very low tile waits for its loads, so it takes some rows from the one before.
  const bool borrows = rest > 0 && rest <= kRows / 2 && count > kRows;
  const int64_t whole = count - rest - (borrows ? kRows : 0);
  const int64_t middle = borrows ? (whole + count) / 2 : whole;
  if (whole > 0) multiply_tiles<Dot, kRows, kVectors>(product, slice, 0, whole);
  if (middle > whole) multiply_low_tile<Dot, kRows, kVectors>(product, slice, whole, middle);
  if (count > middle) multiply_low_tile<Dot, kRows, kVectors>(product, slice, middle, count);
}

/// In 32 bits, which some processors divide three times as fast as 64.
inline int64_t ceil_quotient(int64_t dividend, int64_t divisor) {
  return static_cast<uint32_t>(dividend + divisor - 1) / static_cast<uint32_t>(divisor);
}

template <class Dot, int kVectors = Dot::kVectors>
void multiply(const IntegerProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.columns < kVectors * Dot::kLanes) return multiply<Dot, kVectors - 1>(product);
  }
  constexpr int64_t kWeightBytes = kVectors * Dot::kLanes * kQuadBytes;
  constexpr int64_t kSliceQuads = (24 << 10) / kWeightBytes;
  constexpr int64_t kCacheLine = 64;
  const int64_t depth = product.rows.depth;
  const int64_t slice_depth =
      depth <= kSliceQuads ? depth : ceil_quotient(depth, ceil_quotient(depth, kSliceQuads));

  const int64_t tiles = ceil_quotient(product.rows.count, Dot::kRows);
  Upcoming upcoming = {reinterpret_cast<uintptr_t>(product.weights) + slice_depth * kWeightBytes,
                       ceil_quotient(2 * kWeightBytes, tiles)};
  if (product.upcoming.bytes > 0)
    upcoming = {product.upcoming.address, ceil_quotient(2 * product.upcoming.bytes, tiles * depth)};
  if (upcoming.step > kCacheLine) upcoming.step = kCacheLine;

  Slice slice = {product.rows.places, slice_depth, product.weights, {product.start, 0}, upcoming};
  for (int64_t left = depth; left > 0; left -= slice_depth) {
    if (left < slice_depth) slice.depth = left;
    multiply_slice<Dot, kVectors>(product, slice);
    slice.places += slice.depth;
    slice.weights += slice.depth * kWeightBytes;
    slice.start = {product.sums, product.sums_pitch};
  }
}

/// Adds kTaps taps from `tap` on, for kVectors of channels. Their weights stay in registers.
template <class Dot, int kTaps, int kVectors>
KILN_DOT_INLINE void add_taps(const ChannelProduct& product, int64_t tap, int64_t channel) {
  constexpr int64_t kVectorBytes = Dot::kLanes * kQuadBytes;
  decltype(Dot::load_weights(product.weights)) weights[kTaps][kVectors];
  const char* taps[kTaps];
  KILN_DOT_UNROLL
  for (int t = 0; t < kTaps; ++t) {
    taps[t] = product.taps[tap + t];
    const char* row = product.weights + (tap + t) * product.weights_pitch + channel * kQuadBytes;
    KILN_DOT_UNROLL
    for (int i = 0; i < kVectors; ++i) weights[t][i] = Dot::load_weights(row + i * kVectorBytes);
  }
  const int64_t pitch = product.channels;
  const int64_t pixel_pitch = product.pixel_pitch;
  int32_t* results = product.sums + channel;
  Start start = tap == 0 ? Start{product.start + channel, 0} : Start{results, pitch};
  int64_t place = channel * kQuadBytes;
  const int64_t end = place + product.pixels * pixel_pitch;
  for (; place != end; place += pixel_pitch, start.data += start.pitch, results += pitch) {
    KILN_DOT_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      auto sums = Dot::load_sums(start.data + i * Dot::kLanes);
      KILN_DOT_UNROLL
      for (int t = 0; t < kTaps; ++t)
        sums = Dot::add(sums, Dot::load_weights(taps[t] + place + i * kVectorBytes), weights[t][i]);
      Dot::store_sums(sums, results + i * Dot::kLanes);
    }
  }
}

template <class Dot, int kTaps>
KILN_TARGET __attribute__((noinline)) void add_taps(const ChannelProduct& product, int64_t tap) {
  int64_t channel = 0;
  for (; channel + 2 * Dot::kLanes <= product.channels; channel += 2 * Dot::kLanes)
    add_taps<Dot, kTaps, 2>(product, tap, channel);
  if (channel < product.channels) add_taps<Dot, kTaps, 1>(product, tap, channel);
}

template <class Dot>
void multiply_channels(const ChannelProduct& product) {
  constexpr int kFew = ChannelProduct::kTapMultiple;
  constexpr int kMany = 2 * kFew;
  int64_t tap = 0;
  for (; tap + kMany <= std::ssize(product.taps); tap += kMany) add_taps<Dot, kMany>(product, tap);
  if (tap < std::ssize(product.taps)) add_taps<Dot, kFew>(product, tap);
}

template <class Dot>
constexpr Multiplier multiplier(double products_per_cycle) {
  return {multiply<Dot>, multiply_channels<Dot>, products_per_cycle};
}

}  // namespace
}  // namespace kiln::cpu::int8
