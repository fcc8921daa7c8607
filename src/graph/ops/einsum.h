// Einstein's summation.
#pragma once

#include "graph/op.h"

namespace kiln {

/// NumPy's einsum. It decomposes into matrix products, from left to right.
struct Einsum {
  static constexpr std::string_view kName = "Einsum";
  static constexpr Arity kInputs = {1, SIZE_MAX};
  /// The characters of an equation such as "...ij,jk->...ik".
  Ints equation;

  static Einsum of(std::string_view text) { return {{text.begin(), text.end()}}; }
  void fields(Fields& field) { field("equation", equation); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  /// The products that evaluate() forms, one for each combination of positions.
  int64_t term_count(InputTypes inputs) const;
  /// Only with two inputs is it no more than a matrix product, which may be stored in FP16.
  bool needs_fp32() const { return std::ranges::count(equation, ',') != 1; }
};

}  // namespace kiln
