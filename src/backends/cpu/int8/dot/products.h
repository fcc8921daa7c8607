// Exact products of integer matrices: one file for each instruction set. No partial sum saturates; they wrap,
// so a result that fits 32 bits is right.
//
// The unit along the depth is a quad: four bytes, which hold four 8-bit or two 16-bit numbers.
#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::cpu::int8 {

constexpr int64_t kQuadBytes = 4;

/// Rows of quads. Each is in pieces, which start at data + row * pitch + piece * piece_pitch.
struct QuadRows {
  const char* data = nullptr;
  int64_t count = 0;
  int64_t pitch = 0;
  int64_t pieces = 1;
  int64_t piece_pitch = 0;
  /// Quads in a piece.
  int64_t depth = 0;
};

/// sums = start + rows * weights, for one panel of weights. All three are padded to whole vectors.
struct IntegerProduct {
  QuadRows rows;
  int64_t vectors = 0;
  /// A quad for each column, for each quad in a row. What follows them is brought into the cache meanwhile.
  const char* weights = nullptr;
  /// It may be the sums.
  const int32_t* start = nullptr;
  int64_t start_pitch = 0;
  int32_t* sums = nullptr;
  int64_t sums_pitch = 0;
};

struct Multiplier {
  void (*multiply)(const IntegerProduct& product);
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
