#include "graph/ops/elementwise.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

namespace kiln {
namespace {

/// What a function may be given, and how its result fits FP16.
enum class Domain { kAnyType, kFloats, kFloatsNeedingFp32 };

struct UnaryDefinition {
  std::string_view name;
  Domain domain;
  double (*compute)(double x, const Activation& a);
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }

using Settings = const Activation&;
using enum Domain;

// In the order of UnaryFunction.
constexpr UnaryDefinition kUnary[] = {
    {"Identity", kAnyType, [](double x, Settings) { return x; }},
    {"Relu", kAnyType, [](double x, Settings) { return std::max(x, 0.0); }},
    {"LeakyRelu", kFloats, [](double x, Settings a) { return x < 0 ? a.alpha * x : x; }},
    {"Clip", kAnyType, [](double x, Settings a) { return clip(x, a.alpha, a.beta); }},
    {"Sigmoid", kFloats, [](double x, Settings) { return sigmoid(x); }},
    {"HardSigmoid", kFloats, [](double x, Settings a) { return clip(a.alpha * x + a.beta, 0, 1); }},
    {"HardSwish", kFloats, [](double x, Settings) { return x * clip(x / 6 + 0.5, 0, 1); }},
    {"Silu", kFloats, [](double x, Settings) { return x * sigmoid(x); }},
    {"Mish", kFloats, [](double x, Settings) { return x * std::tanh(softplus(x)); }},
    {"Tanh", kFloats, [](double x, Settings) { return std::tanh(x); }},
    {"Softplus", kFloats, [](double x, Settings) { return softplus(x); }},
    {"Elu", kFloats, [](double x, Settings a) { return x < 0 ? a.alpha * std::expm1(x) : x; }},
    {"Gelu", kFloats, [](double x, Settings) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"Erf", kFloats, [](double x, Settings) { return std::erf(x); }},
    {"Neg", kAnyType, [](double x, Settings) { return -x; }},
    {"Abs", kAnyType, [](double x, Settings) { return std::abs(x); }},
    {"Floor", kFloats, [](double x, Settings) { return std::floor(x); }},
    {"Ceil", kFloats, [](double x, Settings) { return std::ceil(x); }},
    {"Round", kFloats, [](double x, Settings) { return std::nearbyint(x); }},
    {"Exp", kFloatsNeedingFp32, [](double x, Settings) { return std::exp(x); }},
    {"Log", kFloatsNeedingFp32, [](double x, Settings) { return std::log(x); }},
    {"Sqrt", kFloatsNeedingFp32, [](double x, Settings) { return std::sqrt(x); }},
    {"Reciprocal", kFloatsNeedingFp32, [](double x, Settings) { return 1 / x; }},
    {"Sin", kFloats, [](double x, Settings) { return std::sin(x); }},
    {"Cos", kFloats, [](double x, Settings) { return std::cos(x); }},
    {"Tan", kFloatsNeedingFp32, [](double x, Settings) { return std::tan(x); }},
    {"Asin", kFloats, [](double x, Settings) { return std::asin(x); }},
    {"Acos", kFloats, [](double x, Settings) { return std::acos(x); }},
    {"Atan", kFloats, [](double x, Settings) { return std::atan(x); }},
    {"Sinh", kFloatsNeedingFp32, [](double x, Settings) { return std::sinh(x); }},
    {"Cosh", kFloatsNeedingFp32, [](double x, Settings) { return std::cosh(x); }},
    {"Asinh", kFloats, [](double x, Settings) { return std::asinh(x); }},
    {"Acosh", kFloats, [](double x, Settings) { return std::acosh(x); }},
    {"Atanh", kFloats, [](double x, Settings) { return std::atanh(x); }},
    {"Sign", kAnyType, [](double x, Settings) { return x == 0 || std::isnan(x) ? x : std::copysign(1, x); }},
    {"Not", kAnyType, [](double x, Settings) { return x == 0 ? 1.0 : 0.0; }},
};
static_assert(std::size(kUnary) == static_cast<size_t>(UnaryFunction::kNot) + 1);

const UnaryDefinition& definition(UnaryFunction function) { return kUnary[static_cast<size_t>(function)]; }

float truncated_remainder(float a, float b) { return std::fmod(a, b); }
int64_t truncated_remainder(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// T is float or int64_t. Integers wrap around, and give 0 when divided by zero.
template <class T>
T combine(BinaryFunction function, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto left = static_cast<Wrapping>(a);
  const auto right = static_cast<Wrapping>(b);
  switch (function) {
    case BinaryFunction::kAdd: return left + right;
    case BinaryFunction::kSub: return left - right;
    case BinaryFunction::kMul: return left * right;
    case BinaryFunction::kDiv: return std::is_integral_v<T> && (b == 0 || b == -1) ? left * right : a / b;
    case BinaryFunction::kPow:
      return convert_element<T>(std::pow(static_cast<double>(a), static_cast<double>(b)));
    case BinaryFunction::kMin: return std::min(a, b);
    case BinaryFunction::kMax: return std::max(a, b);
    case BinaryFunction::kPRelu: return a < 0 ? left * right : left;
    case BinaryFunction::kMod: return floored_remainder(a, b);
    case BinaryFunction::kFmod: return truncated_remainder(a, b);
    case BinaryFunction::kEqual: return a == b;
    case BinaryFunction::kLess: return a < b;
    case BinaryFunction::kGreater: return a > b;
    case BinaryFunction::kAnd: return a != 0 && b != 0;
    case BinaryFunction::kOr: return a != 0 || b != 0;
  }
  return 0;
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  Tensor result(tensor.type(), shape);
  copy_strided(tensor, 0, broadcast_strides(tensor.shape(), shape), result);
  return result;
}

void assign_converted(Tensor& destination, const Tensor& source) {
  std::memcpy(destination.data(), source.converted(destination.type()).data(), destination.byte_size());
}

template <class T>
void evaluate_binary(const Binary& op, Inputs inputs, Tensor& output) {
  std::vector<T> a = to_vector<T>(broadcast_to(inputs[0], output.shape()));
  const std::vector<T> b = to_vector<T>(broadcast_to(inputs[1], output.shape()));
  for (size_t i = 0; i < a.size(); ++i) {
    a[i] = combine(op.function, a[i], b[i]);
    if constexpr (std::is_floating_point_v<T>) a[i] = static_cast<T>(op.activation(a[i]));
  }
  assign_converted(output, make_tensor(output.shape(), a));
}

void require_same_type(const TensorType& a, const TensorType& b) {
  if (a.type != b.type)
    fail("its inputs are {} and {}, but must agree", to_string(a.type), to_string(b.type));
}

}  // namespace

std::span<const std::string_view> enum_names(UnaryFunction) {
  static constexpr auto kNames = [] {
    std::array<std::string_view, std::size(kUnary)> names;
    for (size_t i = 0; i < names.size(); ++i) names[i] = kUnary[i].name;
    return names;
  }();
  return kNames;
}

std::span<const std::string_view> enum_names(BinaryFunction) {
  static constexpr std::string_view kNames[] = {"Add",   "Sub",  "Mul",     "Div", "Pow",
                                                "Min",   "Max",  "PRelu",   "Mod", "Fmod",
                                                "Equal", "Less", "Greater", "And", "Or"};
  return kNames;
}

std::string Activation::suffix() const { return is_identity() ? "" : fmt::format(" + {}", name()); }

bool Activation::needs_fp32() const { return definition(function).domain == kFloatsNeedingFp32; }

void Activation::fields(Fields& field, const std::string& prefix) {
  field(prefix + "function", function);
  field(prefix + "alpha", alpha);
  field(prefix + "beta", beta);
}

double Activation::operator()(double x) const { return definition(function).compute(x, *this); }

TensorTypes Unary::infer(InputTypes inputs) const {
  if (definition(activation.function).domain != kAnyType) require_floats(inputs);
  return {inputs[0]};
}

void Unary::evaluate(Inputs inputs, Outputs outputs) const {
  visit_type(inputs[0].type(), [&]<class T>(T) {
    std::ranges::transform(inputs[0].values<T>(), outputs[0].values<T>().begin(),
                           [&](T x) { return convert_element<T>(activation(convert_element<double>(x))); });
  });
}

void Binary::fields(Fields& field) {
  field("function", function);
  activation.fields(field, "activation_");
}

TensorTypes Binary::infer(InputTypes inputs) const {
  if (function != BinaryFunction::kPow) require_same_type(inputs[0], inputs[1]);
  if (!activation.is_identity()) require_floats(inputs);
  const DataType type = function >= BinaryFunction::kEqual ? DataType::kBool : inputs[0].type;
  return {{type, broadcast_shapes(inputs[0].shape, inputs[1].shape)}};
}

void Binary::evaluate(Inputs inputs, Outputs outputs) const {
  if (is_float(inputs[0].type()) || is_float(inputs[1].type())) {
    evaluate_binary<float>(*this, inputs, outputs[0]);
  } else {
    evaluate_binary<int64_t>(*this, inputs, outputs[0]);
  }
}

std::string Binary::label(InputTypes /*inputs*/) const {
  return std::string(function_name()) + activation.suffix();
}

TensorTypes Where::infer(InputTypes inputs) const {
  if (inputs[0].type != DataType::kBool) fail("its condition is {}, not bool", to_string(inputs[0].type));
  require_same_type(inputs[1], inputs[2]);
  return {{inputs[1].type,
           broadcast_shapes(inputs[0].shape, broadcast_shapes(inputs[1].shape, inputs[2].shape))}};
}

void Where::evaluate(Inputs inputs, Outputs outputs) const {
  Tensor& output = outputs[0];
  const Tensor condition = broadcast_to(inputs[0], output.shape());
  const Tensor a = broadcast_to(inputs[1], output.shape());
  const Tensor b = broadcast_to(inputs[2], output.shape());
  visit_type(output.type(), [&]<class T>(T) {
    for (int64_t i = 0; i < output.size(); ++i) {
      output.values<T>()[i] = (condition.values<bool>()[i] ? a : b).template values<T>()[i];
    }
  });
}

void Cast::evaluate(Inputs inputs, Outputs outputs) const { assign_converted(outputs[0], inputs[0]); }

Replacement Cast::decompose(Emitter& emitter, const ValueIds& inputs) const {
  return emitter.type_of(inputs[0]).type == compute_type(to) ? Replacement(inputs) : std::nullopt;
}

}  // namespace kiln
