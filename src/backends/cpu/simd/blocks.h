// What the inner loops of the CPU back end work on: blocks of floats that fit a cache. The loops know nothing
// of steps, threads or batches. Each family of them is a table, compiled once for each instruction set.
//
// Every element goes through the same arithmetic wherever it lies in a block, so results do not depend on how
// the work is divided. No loop touches memory outside the blocks that it is given.
#pragma once

#include <cstdint>

#include "graph/ops/convolution.h"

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

}  // namespace kiln::cpu
