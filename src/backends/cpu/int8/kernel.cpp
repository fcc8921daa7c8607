#include "backends/cpu/int8/kernel.h"

namespace kiln::cpu::int8 {
namespace {

template <class From, class To, class Function>
void map_elements(BlockSize size, Matrix<From> x, Matrix<To> y, const Function& function) {
  for (int64_t row = 0; row < size.rows; ++row) {
    for (int64_t column = 0; column < size.columns; ++column)
      *y.at(row, column) = function(*x.at(row, column));
  }
}

}  // namespace

std::optional<Bounds> as_bounds(const Activation& activation) {
  switch (activation.function) {
    case UnaryFunction::kIdentity: return Bounds();
    case UnaryFunction::kRelu: return Bounds{.low = 0};
    case UnaryFunction::kClip: return Bounds{activation.alpha, activation.beta};
    default: return std::nullopt;
  }
}

Source Int8Kernel::read(BlockSize size, const RealMatrix& x, Stage& stage) const {
  if (x.type == DataType::kFloat32) return x.as<float>();
  const Destination y = stage.as(size);
  if (!x.quantization) {
    visit_type(x.type, [&]<class T>(T) { map_elements(size, x.as<T>(), y, convert_element<float, T>); });
    return y;
  }
  // What is broadcast stays so.
  const BlockSize distinct = {x.pitch == 0 ? 1 : size.rows, x.stride == 0 ? 1 : size.columns};
  const Bytes bytes = x.as<int8_t>();
  Destination result = y;
  if (x.stride == 1) {
    loops_.dequantize(distinct, bytes, x.quantization, y);
  } else if (x.pitch == 1) {
    result = {stage.floats, 1, size.rows};
    loops_.dequantize({distinct.columns, distinct.rows}, bytes.transposed(), x.quantization,
                      result.transposed());
  } else {
    map_elements(distinct, bytes, y, [&](int8_t stored) { return x.quantization.real(stored); });
  }
  return {result.data, x.pitch == 0 ? 0 : result.pitch, x.stride == 0 ? 0 : result.stride};
}

void Int8Kernel::write(BlockSize size, Source x, const RealMatrix& y) const {
  if (y.type == DataType::kFloat32) return simd().copy(size, x, y.as<float>());
  if (!y.quantization)
    return visit_type(y.type,
                      [&]<class T>(T) { map_elements(size, x, y.as<T>(), convert_element<T, float>); });

  Stage dense;
  if (x.stride != 1) {
    simd().copy(size, x, dense.as(size));
    x = dense.as(size);
  }
  if (y.stride == 1) return loops_.quantize(size, x, y.quantization, y.as<int8_t>());
  int8_t bytes[Stage::kFloats];
  loops_.quantize(size, x, y.quantization, {bytes, size.columns});
  map_elements(size, Bytes{bytes, size.columns}, y.as<int8_t>(), std::identity());
}

void Int8Kernel::convert(BlockSize size, const RealMatrix& x, const RealMatrix& y) const {
  if (x.quantization && x.quantization == y.quantization) {
    if (y.stride == 1) return loops_.shift(size, x.as<int8_t>(), 0, y.as<int8_t>());
    return map_elements(size, x.as<int8_t>(), y.as<int8_t>(), std::identity());
  }
  if (x.quantization && y.type == DataType::kFloat32 && x.stride == 1 && y.stride == 1)
    return loops_.dequantize(size, x.as<int8_t>(), x.quantization, y.as<float>());
  for_each_piece(size, [&](BlockSize piece, int64_t row, int64_t column) {
    Stage stage;
    write(piece, read(piece, from(x, row, column), stage), from(y, row, column));
  });
}

}  // namespace kiln::cpu::int8
