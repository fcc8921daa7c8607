// Exact products of integer matrices: one file for each instruction set. No partial sum saturates; they wrap,
// so a result that fits 32 bits is right.
//
// The unit along the depth is a quad: four bytes, which hold four 8-bit or two 16-bit numbers.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace kiln::cpu::int8 {

constexpr int64_t kQuadBytes = 4;

/// Rows of quads, each at data + starts[row] + places[quad]. So the windows of an image are rows too.
struct QuadRows {
  const char* data = nullptr;
  const int64_t* starts = nullptr;
  int64_t count = 0;
  const int32_t* places = nullptr;
  /// Quads in a row.
  int64_t depth = 0;
};

/// Memory that is only prefetched, and so may reach beyond its buffer.
struct Region {
  uintptr_t address = 0;
  int64_t bytes = 0;
};

/// sums = start + rows * weights, for one panel of weights. All three are padded to whole vectors.
struct IntegerProduct {
  QuadRows rows;
  int64_t columns = 0;
  /// A quad for each column, for each quad in a row.
  const char* weights = nullptr;
  /// One row.
  const int32_t* start = nullptr;
  int32_t* sums = nullptr;
  int64_t sums_pitch = 0;
  /// What is brought into the cache meanwhile. If empty, it is what follows the weights.
  Region upcoming;
};

/// sums = start + the sum of taps[i] * weights[i], where each channel has quads of its own on both sides.
struct ChannelProduct {
  static constexpr int64_t kTapMultiple = 3;

  int64_t pixels = 0;
  /// Whole vectors. It is also the distance between the pixels of the sums.
  int64_t channels = 0;
  /// Where each is for the first pixel.
  std::span<const char* const> taps;
  int64_t pixel_pitch = 0;
  /// A row for each tap.
  const char* weights = nullptr;
  int64_t weights_pitch = 0;
  /// One pixel.
  const int32_t* start = nullptr;
  int32_t* sums = nullptr;
};

struct Multiplier {
  void (*multiply)(const IntegerProduct& product);
  void (*multiply_channels)(const ChannelProduct& product);
  /// On one core, roughly.
  double products_per_cycle;
};

/// The numbers that the rows may hold when they are bytes. Weights are always signed.
enum class ByteRange { kSigned, kUnsigned, kUpTo127 };

struct DotProducts {
  /// For people: "AVX-512 VNNI".
  std::string_view name;
  /// Sums in a vector, and the most vectors in a panel.
  int64_t lanes;
  int64_t panel_vectors;
  Multiplier bytes;
  ByteRange byte_range;
  /// Signed 16-bit numbers on both sides, of which no two are -32768.
  Multiplier words;
};

/// For select_instruction_set().
const DotProducts& select_dot_products();

// Each is in the file of that name, and only in a build for its kind of processor.
extern const DotProducts kAvx2Products;
extern const DotProducts kAvx512Products;
extern const DotProducts kAvx512VnniProducts;
extern const DotProducts kAvxVnniProducts;
extern const DotProducts kNeonProducts;
extern const DotProducts kNeonDotProducts;
extern const DotProducts kPortableProducts;
extern const DotProducts kSse4Products;

}  // namespace kiln::cpu::int8
