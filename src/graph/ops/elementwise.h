// Operators that work on each element by itself.
#pragma once

#include "graph/op.h"

namespace kiln {

/// A new one needs a row in elementwise.cpp and a function of the same name in the CUDA back end's math.cuh.
enum class UnaryFunction {
  kIdentity,
  kRelu,
  kLeakyRelu,  ///< Slope alpha.
  kClip,       ///< To [alpha, beta].
  kSigmoid,
  kHardSigmoid,  ///< clip(alpha * x + beta, 0, 1)
  kHardSwish,
  kSilu,
  kMish,
  kTanh,
  kSoftplus,
  kElu,  ///< alpha * (exp(x) - 1) below zero.
  kGelu,
  kErf,
  kNeg,
  kAbs,
  kFloor,
  kCeil,
  kRound,
  kExp,
  kLog,
  kSqrt,
  kReciprocal,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kSign,
  kNot,
};
std::span<const std::string_view> enum_names(UnaryFunction);

/// A function of one number, on its own (Unary) or at the end of another operator.
struct Activation {
  UnaryFunction function = UnaryFunction::kIdentity;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Activation&) const = default;
  bool is_identity() const { return function == UnaryFunction::kIdentity; }
  /// Such as "LeakyRelu".
  std::string_view name() const { return enum_names(function)[static_cast<size_t>(function)]; }
  /// " + Relu", or nothing for the identity.
  std::string suffix() const;
  bool needs_fp32() const;
  void fields(Fields& field, const std::string& prefix);
  double operator()(double x) const;
};

struct Unary {
  static constexpr std::string_view kName = "Unary";
  static constexpr Arity kInputs = {1, 1};
  /// Its attributes are "function", "alpha" and "beta".
  Activation activation;

  void fields(Fields& field) { activation.fields(field, ""); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes /*inputs*/) const { return std::string(activation.name()); }
  bool needs_fp32() const { return activation.needs_fp32(); }
};

/// Those from kEqual on give booleans.
enum class BinaryFunction {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kMin,
  kMax,
  kPRelu,
  kMod,   ///< The remainder that has the divisor's sign.
  kFmod,  ///< The one that has the dividend's.
  kEqual,
  kLess,
  kGreater,
  kAnd,
  kOr
};
std::span<const std::string_view> enum_names(BinaryFunction);

/// activation(function(a, b)), broadcast by NumPy's rule.
struct Binary {
  static constexpr std::string_view kName = "Binary";
  static constexpr Arity kInputs = {2, 2};
  BinaryFunction function = BinaryFunction::kAdd;
  Activation activation;

  std::string_view function_name() const { return enum_names(function)[static_cast<size_t>(function)]; }
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const;
  bool needs_fp32() const { return function == BinaryFunction::kDiv || function == BinaryFunction::kPow; }
};

/// condition ? a : b, broadcast.
struct Where {
  static constexpr std::string_view kName = "Where";
  static constexpr Arity kInputs = {3, 3};

  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Converts the element type. In a plan it is also the copy from one layout or storage type to another.
struct Cast {
  static constexpr std::string_view kName = "Cast";
  static constexpr Arity kInputs = {1, 1};
  DataType to = DataType::kFloat32;

  void fields(Fields& field) { field("to", to); }
  TensorTypes infer(InputTypes inputs) const { return {{compute_type(to), inputs[0].shape}}; }
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const { return inputs[0].type == compute_type(to) ? "Copy" : "Cast"; }
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

}  // namespace kiln
