// Operators that rank or accumulate the elements along one axis.
#pragma once

#include "graph/op.h"

namespace kiln {

/// Kernels that rank count positions in 32 bits.
constexpr int64_t kMostRanked = int64_t{1} << 30;

/// The positions, as int64, of the `k` first elements along `axis`, best first. Of equal ones the earlier
/// wins. NaN is larger than every number.
struct TopIndices {
  static constexpr std::string_view kName = "TopIndices";
  static constexpr Arity kInputs = {1, 1};
  int64_t axis = -1;
  int64_t k = 1;
  bool largest = true;
  /// Of equal elements the later wins.
  bool select_last_index = false;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t along) const;
};

/// Outputs: the values that TopIndices picks, and its positions.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  static constexpr Arity kInputs = {1, 1};
  int64_t axis = -1;
  int64_t k = 1;
  bool largest = true;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// Running sums along `axis`. Integers wrap around.
struct CumSum {
  static constexpr std::string_view kName = "CumSum";
  static constexpr Arity kInputs = {1, 1};
  int64_t axis = 0;
  /// Each sum leaves its own element out.
  bool exclusive = false;
  /// The sums start at the end of the axis.
  bool reverse = false;

  /// What elements of type T are added up in.
  template <class T>
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  bool needs_fp32() const { return true; }
  bool works_along(InputTypes inputs, size_t input, size_t along) const;
};

}  // namespace kiln
