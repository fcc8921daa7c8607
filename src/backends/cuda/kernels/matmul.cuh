// MatMul. Config::kStack visits the matrices; operands have stride 0 where they are broadcast.
#pragma once

#include "product.cuh"

namespace kiln::cuda {

template <class Config>
struct MatMulProblem {
  static constexpr int kRowAxis = Config::kRank - 2;
  static constexpr int kColumnAxis = Config::kRank - 1;
  Tensor<Config::kLeft> left;
  Tensor<Config::kRight> right;
  Tensor<Config::kOutput> output;
  int batch;
  Position<Config::kRank> corner;

  KILN_INLINE Index rows() const { return Extent(Config::kRows).at(batch); }
  KILN_INLINE Index columns() const { return Extent(Config::kColumns).at(batch); }
  KILN_INLINE Index depth() const { return Extent(Config::kTerms).at(batch); }
  KILN_INLINE Index taps() const { return 1; }

  KILN_INLINE void select(Index matrix) {
    constexpr auto kStack = Config::kStack;
    corner = kStack.position(matrix, batch);
  }
  KILN_INLINE Run left_run(Index row, Index) const {
    return {left.offset(corner) + row * left.stride(kRowAxis), true};
  }
  KILN_INLINE Run right_run(Index column, Index) const {
    return {right.offset(corner) + column * right.stride(kColumnAxis), true};
  }
  KILN_INLINE void store(Index row, Index column, const Quad& sums, Index count) const {
    output.store(output.offset(corner) + row * output.stride(kRowAxis) + column * output.stride(kColumnAxis),
                 sums, count);
  }
};

template <class Config>
KILN_INLINE void matmul(const Arguments& arguments) {
  const int batch = arguments.batch;
  multiply<Config>(MatMulProblem<Config>{
      {arguments.inputs[0], batch}, {arguments.inputs[1], batch}, {arguments.output, batch}, batch});
}

}  // namespace kiln::cuda
