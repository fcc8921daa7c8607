// What the kernels for quantised steps have in common: operands that are real numbers in INT8 or in floating
// point, and the way from either to blocks of floats and back.
#pragma once

#include "backends/cpu/int8/simd/loops.h"
#include "backends/cpu/kernel.h"

namespace kiln::cpu::int8 {

/// What lies below and right of an element. An absent matrix stays absent.
inline RealMatrix from(RealMatrix matrix, int64_t row, int64_t column = 0) {
  if (matrix.data == nullptr) return matrix;
  const auto element_bytes = static_cast<int64_t>(matrix.quantization ? 1 : size_of(matrix.type));
  matrix.data =
      static_cast<char*>(matrix.data) + (row * matrix.pitch + column * matrix.stride) * element_bytes;
  return matrix;
}

inline RealMatrix as_reals(Destination floats) { return {floats.data, floats.pitch, floats.stride}; }

/// A channels-last operand, as all pixels of all samples by channels.
class RealPixels {
 public:
  explicit RealPixels(const Layout& operand) : operand_(operand), pitch_(operand.pixel_pitch().value_or(0)) {}

  RealMatrix in(const Run& run) const {
    void* data =
        operand_.quantization ? static_cast<void*>(run.address<int8_t>(operand_)) : run.address(operand_);
    return {data, pitch_, 1, operand_.type, operand_.quantization};
  }
  int64_t samples(const Run& run) const { return operand_.shape[0].at(run.batch); }

  /// In INT8 if the operand is quantised, else in FP32.
  static Need need(const Layout& operand) {
    return {Need::Order::kChannelsLast, operand.quantization ? DataType::kInt8 : DataType::kFloat32};
  }

 private:
  const Layout& operand_;
  int64_t pitch_;
};

/// Scratch and packed memory are counted in floats.
constexpr int64_t floats_for(int64_t bytes) { return round_up(bytes, kMemoryAlignment) / sizeof(float); }

/// Zeros that start on a cache line, so that no vector of them straddles two.
template <class T>
class AlignedArray {
 public:
  explicit AlignedArray(int64_t count = 0) : memory_(allocate_aligned(count * sizeof(T))) {}
  T& operator[](int64_t index) const { return static_cast<T*>(memory_.get())[index]; }

 private:
  std::shared_ptr<void> memory_;
};

/// The clamp that an activation is, if it is one.
std::optional<Bounds> as_bounds(const Activation& activation);

/// Room on the stack for a piece of a block as floats.
struct alignas(kMemoryAlignment) Stage {
  static constexpr int64_t kFloats = 1024;
  float floats[kFloats];

  Destination as(BlockSize size) { return {floats, size.columns}; }
};

/// Calls body(size, row, column) for pieces of a block that each fit a Stage.
template <class Body>
void for_each_piece(BlockSize size, const Body& body) {
  const int64_t columns = std::min(size.columns, Stage::kFloats);
  const int64_t rows = Stage::kFloats / columns;
  for (int64_t row = 0; row < size.rows; row += rows) {
    for (int64_t column = 0; column < size.columns; column += columns)
      body(BlockSize{std::min(rows, size.rows - row), std::min(columns, size.columns - column)}, row, column);
  }
}

class Int8Kernel : public Kernel {
 protected:
  const Loops& loops() const { return loops_; }

  /// A piece as floats with any strides: where it is, or else on the stage.
  Source read(BlockSize size, const RealMatrix& x, Stage& stage) const;
  void write(BlockSize size, Source x, const RealMatrix& y) const;
  /// Of any size.
  void convert(BlockSize size, const RealMatrix& x, const RealMatrix& y) const;

 private:
  const Loops& loops_ = select_loops();
};

// Each is in the file of that name.
void add_convolution_tactics(Tactics& table);
void add_depthwise_tactics(Tactics& table);
void add_elementwise_tactics(Tactics& table);
void add_window_tactics(Tactics& table);
void add_winograd_tactics(Tactics& table);

}  // namespace kiln::cpu::int8
