// The ONNX operators that the graph has a counterpart of.
#include "importers/onnx/operators.h"

#include "graph/ops/convolution.h"
#include "graph/ops/einsum.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "importers/onnx/tensors.h"

namespace kiln::onnx {
namespace {

/// The operator takes ONNX's inputs as they are, and these attributes under the same names.
Converter direct(const Op& op, const Names& attributes = {}) {
  return [=](SourceNode& node) { return node.add(op.with(node.take_all(attributes)), node.inputs()); };
}

/// The same, but the inputs after the first are `parameters`, which older opsets give as attributes. The
/// first `required` must be there in one form or the other.
Converter with_parameters(const Op& op, const Names& parameters, size_t required,
                          const Names& attributes = {}) {
  return [=](SourceNode& node) {
    for (size_t i = 0; i < required; ++i) {
      if (!node.has_input(1 + i) && !node.has(parameters[i])) fail("its '{}' is missing", parameters[i]);
    }
    const Op configured = op.with(node.take_all(attributes)).with(node.take_all(parameters));
    return node.add(configured, {node.input(0)}, node.parameters(1, parameters));
  };
}

Converter unary(UnaryFunction function) { return direct(Unary{{function}}); }

/// Applies the function from left to right over any number of inputs.
Converter binary(BinaryFunction function) {
  return [=](SourceNode& node) {
    // Opset 6 had to ask for broadcasting. It is NumPy's unless there is an `axis`, which is left over.
    if (node.opset() < 7) node.ignore({"broadcast"});
    ValueId result = node.input(0);
    for (size_t i = 1; i < node.input_count(); ++i) result = node.binary(function, result, node.input(i));
    return result;
  };
}

Converter reduce(Reduction reduction) {
  return [=](SourceNode& node) { return Reducer(node)(reduction, node.input(0)); };
}

Converter global_pool(Reduction reduction) {
  return direct(Reduce{.reduction = reduction, .first_default_axis = 2});
}

Converter softmax(bool log) {
  return [=](SourceNode& node) {
    const bool flatten = node.opset() < 13;
    return node.add(Softmax{node.take<int64_t>("axis", flatten ? 1 : -1), flatten, log}, node.inputs());
  };
}

Op with_window(const Op& op, SourceNode& node) {
  return op.with(node.take_all({"auto_pad", "dilations", "pads", "strides"}));
}

Converter convolution(const Op& op, const Names& attributes) {
  return [=](SourceNode& node) {
    const Ints kernel = node.take<Ints>("kernel_shape", {});
    const Tensor weights = node.constant_input(1);
    if (weights && !kernel.empty() && weights.shape().size() >= 2 &&
        !std::ranges::equal(kernel, std::span(weights.shape()).subspan(2))) {
      fail("its kernel_shape is {} but the weights are {}", to_string(kernel), to_string(weights.shape()));
    }
    return node.add(with_window(op, node).with(node.take_all(attributes)), node.inputs());
  };
}

/// For an operator that takes floats but only picks among its input's elements, so that bytes come to no
/// harm.
ValueId add_picking(SourceNode& node, const Op& op, const std::vector<Parameter>& parameters = {}) {
  const ValueId x = node.input(0);
  const DataType type = node.type_of(x);
  if (size_of(type) > 1) return node.add(op, {x}, parameters);
  return node.add(Cast{type}, {node.add(op, {node.add(Cast{}, {x})}, parameters)});
}

ValueId add_resize(SourceNode& node, const Op& op, const std::vector<Parameter>& parameters) {
  if (op.as<Resize>()->mode == ResizeMode::kNearest) return add_picking(node, op, parameters);
  const DataType type = node.type_of(node.input(0));
  if (!is_float(type)) fail("interpolating between numbers of the type {} is not supported", to_string(type));
  return node.add(op, {node.input(0)}, parameters);
}

Converter pool(PoolKind kind) {
  return [=](SourceNode& node) {
    node.ignore({"storage_order"});  // It only affects the indices.
    const Attributes attributes = node.take_all({"ceil_mode", "count_include_pad", "kernel_shape"});
    const Op op = with_window(Pool{kind}, node).with(attributes);
    return kind == PoolKind::kMax ? add_picking(node, op) : node.add(op, node.inputs());
  };
}

/// Cast and CastLike.
ValueId cast(SourceNode& node) {
  node.ignore({"round_mode", "saturate"});  // They only affect 8-bit floats.
  const DataType type =
      node.has_input(1) ? node.type_of(node.input(1)) : to_data_type(node.take_integer("to"));
  return node.add(Cast{type}, {node.input(0)});
}

ValueId clip(SourceNode& node) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const Unary op = {{UnaryFunction::kClip, node.take("min", -kLargest), node.take("max", kLargest)}};
  return node.add(op, {node.input(0)}, node.parameters(1, {"alpha", "beta"}));
}

ValueId concat(SourceNode& node) { return node.add(Concat{node.take_integer("axis")}, node.inputs()); }

ValueId constant(SourceNode& node) {
  if (node.has("value_float")) return node.scalar(node.take("value_float", 0.0F));
  if (node.has("value_int"))
    return node.add_constant(make_tensor<int64_t>({}, {node.take_integer("value_int")}));
  if (node.has("value_ints")) return node.integers(node.take<Ints>("value_ints", {}));
  if (node.has("value_floats")) {
    const Reals values = node.take<Reals>("value_floats", {});
    return node.add_constant(make_tensor<float>({std::ssize(values)}, {values.begin(), values.end()}));
  }
  const Tensor value = node.take_tensor("value");
  if (!value) fail("it has no value that is a number or a dense tensor");
  return node.add_constant(value);
}

ValueId constant_of_shape(SourceNode& node) {
  const Tensor value = node.take_tensor("value");
  if (value && value.size() != 1) fail("its value is {}, not a single number", to_string(value.shape()));
  const ValueId filler = value ? node.add_constant(value.reshaped({})) : node.scalar(0);
  return node.add(Expand{}, {filler}, node.parameters(0, {"shape"}));
}

ValueId dropout(SourceNode& node) {
  if (node.opset() < 7) node.require("is_test", 1, 0);
  node.ignore({"ratio", "seed"});
  const Tensor training = node.constant_input(2);
  if (node.has_input(2) && (!training || to_vector<int64_t>(training) != Ints{0})) {
    fail("training mode is not supported; export the model for inference");
  }
  return node.input(0);
}

ValueId einsum(SourceNode& node) { return node.add(Einsum::of(node.take_text("equation")), node.inputs()); }

ValueId gemm(SourceNode& node) {
  if (node.opset() < 7) node.ignore({"broadcast"});
  const auto matrix = [&](size_t index, bool transposed) {
    // From opset 29 on, the first may be a stack of matrices.
    const Op swap = index == 0 && node.opset() >= 29 ? Op(Einsum::of("...ij->...ji")) : Transpose{{1, 0}};
    return transposed ? node.add(swap, {node.input(index)}) : node.input(index);
  };
  const ValueId a = matrix(0, node.take("transA", false));
  const bool b_is_transposed = node.take("transB", false);
  const float alpha = node.take("alpha", 1.0F);
  const float beta = node.take("beta", 1.0F);
  const bool has_addend = node.has_input(2) && beta != 0;

  ValueId product = 0;
  if (const Tensor b = node.constant_input(1); b.shape().size() == 2) {
    const int64_t width = b.shape()[b_is_transposed ? 0 : 1];
    const ValueId weights = node.scaled(matrix(1, !b_is_transposed), alpha);
    const Tensor c = node.constant_input(2);
    if (has_addend && (c.shape() == Shape{width} || c.shape() == Shape{1, width})) {
      return node.add(Linear{}, {a, weights, node.scaled(node.add_constant(c.reshaped({width})), beta)});
    }
    product = node.add(Linear{}, {a, weights});
  } else {
    product = node.scaled(node.add(MatMul{}, {a, matrix(1, b_is_transposed)}), alpha);
  }
  return has_addend ? node.binary(BinaryFunction::kAdd, product, node.scaled(node.input(2), beta)) : product;
}

ValueId modulo(SourceNode& node) {
  return node.add(Binary{node.take("fmod", false) ? BinaryFunction::kFmod : BinaryFunction::kMod},
                  node.inputs());
}

ValueId prelu(SourceNode& node) {
  if (node.opset() < 7 && node.constant_input(1).size() != 1) {
    fail("a slope for each channel is supported from opset 7 on; export the model with a newer one");
  }
  return node.binary(BinaryFunction::kPRelu, node.input(0), node.input(1));
}

/// Upsample, and Resize in opset 10.
ValueId resize_by_scales(SourceNode& node) {
  if (!node.has_input(1) && !node.has("scales")) fail("its 'scales' is missing");
  const bool nearest = node.take_choice("mode", {"nearest", "linear"}) == 0;
  const Resize op = {.scales = node.take<Reals>("scales", {}),
                     .mode = nearest ? ResizeMode::kNearest : ResizeMode::kLinear,
                     .coordinates = CoordinateMode::kAsymmetric,
                     .nearest_mode = NearestMode::kFloor};
  const Tensor scales = node.constant_input(1);
  const auto shrinks = [](float scale) { return scale < 1; };
  const bool may_shrink =
      node.opset() == 10 && (!scales || std::ranges::any_of(to_vector<float>(scales), shrinks));
  if (!nearest || !may_shrink) return add_resize(node, op, node.parameters(1, {"scales"}));

  // Positions round down along the axes that grow, but up along those that shrink.
  Resize shrinking = op;
  shrinking.nearest_mode = NearestMode::kCeil;
  const ValueId down = node.binary(BinaryFunction::kMin, node.input(1), node.scalar(1));
  const ValueId up = node.binary(BinaryFunction::kMax, node.input(1), node.scalar(1));
  return node.add(op, {node.add(shrinking, {node.input(0)}, {{"scales", down}})}, {{"scales", up}});
}

ValueId resize(SourceNode& node) {
  if (node.opset() < 11) return resize_by_scales(node);
  Resize op = *Op(Resize{})
                   .with(node.take_all({"antialias", "axes", "coordinate_transformation_mode",
                                        "cubic_coeff_a", "exclude_outside", "extrapolation_value",
                                        "keep_aspect_ratio_policy", "mode", "nearest_mode"}))
                   .as<Resize>();
  op.extrapolates = op.coordinates == CoordinateMode::kTfCropAndResize;
  // In the other modes the region has no effect, whatever it holds.
  return add_resize(node, op,
                    op.extrapolates ? node.parameters(1, {"roi", "scales", "sizes"})
                                    : node.parameters(2, {"scales", "sizes"}));
}

ValueId split(SourceNode& node) {
  const auto count = static_cast<int64_t>(node.output_count());
  const Split op = {node.take<int64_t>("axis", 0), node.take<Ints>("split", {}),
                    node.take("num_outputs", count)};
  const ValueId first = node.add(op, {node.input(0)}, node.parameters(1, {"split"}));
  for (int64_t i = 1; i < count; ++i) node.add_output();
  return first;
}

std::span<const Rule> counterpart_rules() {
  using enum UnaryFunction;
  using B = BinaryFunction;
  constexpr size_t kAny = SIZE_MAX;
  static const Rule kRules[] = {
      {"Abs", {1, 1}, unary(kAbs)},
      {"Acos", {1, 1}, unary(kAcos)},
      {"Acosh", {1, 1}, unary(kAcosh)},
      {"Add", {2, 2}, binary(B::kAdd)},
      {"And", {2, 2}, binary(B::kAnd)},
      {"Asin", {1, 1}, unary(kAsin)},
      {"Asinh", {1, 1}, unary(kAsinh)},
      {"Atan", {1, 1}, unary(kAtan)},
      {"Atanh", {1, 1}, unary(kAtanh)},
      {"AveragePool", {1, 1}, pool(PoolKind::kAverage)},
      {"Cast", {1, 1}, cast},
      {"CastLike", {2, 2}, cast},
      {"Ceil", {1, 1}, unary(kCeil)},
      {"Clip", {1, 3}, clip},
      {"Concat", {1, kAny}, concat},
      {"Constant", {0, 0}, constant, "No strings and no sparse tensors"},
      {"ConstantOfShape", {1, 1}, constant_of_shape},
      {"Conv", {2, 3}, convolution(Conv{}, {"group"})},
      {"ConvTranspose", {2, 3}, convolution(ConvTranspose{}, {"group", "output_padding", "output_shape"})},
      {"Cos", {1, 1}, unary(kCos)},
      {"Cosh", {1, 1}, unary(kCosh)},
      {"Div", {2, 2}, binary(B::kDiv)},
      {"Dropout", {1, 3}, dropout, "No training mode and no mask"},
      {"Einsum", {1, kAny}, einsum, "Floats only"},
      {"Elu", {1, 1}, direct(Unary{{kElu, 1}}, {"alpha"})},
      {"Equal", {2, 2}, binary(B::kEqual)},
      {"Erf", {1, 1}, unary(kErf)},
      {"Exp", {1, 1}, unary(kExp)},
      {"Expand", {2, 2}, with_parameters(Expand{}, {"shape"}, 1)},
      {"Flatten", {1, 1}, direct(Flatten{}, {"axis"})},
      {"Floor", {1, 1}, unary(kFloor)},
      {"Gather", {2, 2}, direct(Gather{}, {"axis"})},
      {"Gemm", {2, 3}, gemm},
      {"GlobalAveragePool", {1, 1}, global_pool(Reduction::kMean)},
      {"GlobalMaxPool", {1, 1}, global_pool(Reduction::kMax)},
      {"Greater", {2, 2}, binary(B::kGreater)},
      {"HardSigmoid", {1, 1}, direct(Unary{{kHardSigmoid, 0.2F, 0.5F}}, {"alpha", "beta"})},
      {"HardSwish", {1, 1}, unary(kHardSwish)},
      {"Identity", {1, 1}, [](SourceNode& node) { return node.input(0); }},
      {"LeakyRelu", {1, 1}, direct(Unary{{kLeakyRelu, 0.01F}}, {"alpha"})},
      {"Less", {2, 2}, binary(B::kLess)},
      {"Log", {1, 1}, unary(kLog)},
      {"LogSoftmax", {1, 1}, softmax(true)},
      {"MatMul", {2, 2}, direct(MatMul{}), "Floats only"},
      {"Max", {1, kAny}, binary(B::kMax)},
      {"MaxPool", {1, 1}, pool(PoolKind::kMax), "No indices"},
      {"Min", {1, kAny}, binary(B::kMin)},
      {"Mish", {1, 1}, unary(kMish)},
      {"Mod", {2, 2}, modulo},
      {"Mul", {2, 2}, binary(B::kMul)},
      {"Neg", {1, 1}, unary(kNeg)},
      {"Not", {1, 1}, unary(kNot)},
      {"Or", {2, 2}, binary(B::kOr)},
      {"PRelu", {2, 2}, prelu},
      {"Pad", {1, 4}, with_parameters(Pad{}, {"pads", "value", "axes"}, 1, {"mode"})},
      {"Pow", {2, 2}, binary(B::kPow)},
      {"Reciprocal", {1, 1}, unary(kReciprocal)},
      {"ReduceMax", {1, 2}, reduce(Reduction::kMax)},
      {"ReduceMean", {1, 2}, reduce(Reduction::kMean)},
      {"ReduceMin", {1, 2}, reduce(Reduction::kMin)},
      {"ReduceProd", {1, 2}, reduce(Reduction::kProd)},
      {"ReduceSum", {1, 2}, reduce(Reduction::kSum)},
      {"Relu", {1, 1}, unary(kRelu)},
      {"Reshape", {2, 2}, with_parameters(Reshape{}, {"shape"}, 1, {"allowzero"})},
      {"Resize", {2, 4}, resize, "Floats only, and bytes in the mode `nearest`"},
      {"Round", {1, 1}, unary(kRound)},
      {"Shape", {1, 1}, direct(ShapeOf{}, {"end", "start"})},
      {"Sigmoid", {1, 1}, unary(kSigmoid)},
      {"Sign", {1, 1}, unary(kSign)},
      {"Sin", {1, 1}, unary(kSin)},
      {"Sinh", {1, 1}, unary(kSinh)},
      {"Slice", {1, 5}, with_parameters(Slice{}, {"starts", "ends", "axes", "steps"}, 2)},
      {"Softmax", {1, 1}, softmax(false)},
      {"Softplus", {1, 1}, unary(kSoftplus)},
      {"Split", {1, 2}, split},
      {"Sqrt", {1, 1}, unary(kSqrt)},
      {"Squeeze", {1, 2}, with_parameters(Squeeze{}, {"axes"}, 0)},
      {"Sub", {2, 2}, binary(B::kSub)},
      {"Sum", {1, kAny}, binary(B::kAdd)},
      {"Tan", {1, 1}, unary(kTan)},
      {"Tanh", {1, 1}, unary(kTanh)},
      {"Transpose", {1, 1}, direct(Transpose{}, {"perm"})},
      {"Unsqueeze", {1, 2}, with_parameters(Unsqueeze{}, {"axes"}, 1)},
      {"Upsample", {1, 2}, resize_by_scales},
      {"Where", {3, 3}, direct(Where{})},
  };
  return kRules;
}

}  // namespace

std::span<const Rule> all_rules() {
  static const std::vector<Rule> kRules = [] {
    std::vector<Rule> rules;
    for (const std::span<const Rule> family :
         {attention_rules(), composition_rules(), counterpart_rules(), gathering_rules(),
          normalization_rules(), ordering_rules(), position_rules(), quantization_rules()})
      rules.insert(rules.end(), family.begin(), family.end());
    std::ranges::sort(rules, {}, &Rule::op_type);
    return rules;
  }();
  return kRules;
}

const Rule* find_rule(std::string_view op_type) {
  const auto found = std::ranges::equal_range(all_rules(), op_type, {}, &Rule::op_type);
  return found.empty() ? nullptr : &found.front();
}

Reducer::Reducer(SourceNode& node)
    : node_(node),
      settings_{.axes = node.take<Ints>("axes", {}),
                .keepdims = node.take("keepdims", true),
                .first_default_axis = node.take("noop_with_empty_axes", false) ? kMaxRank : 0} {}

ValueId Reducer::operator()(Reduction reduction, ValueId x, bool always_keep_axes) const {
  Reduce op = settings_;
  op.reduction = reduction;
  op.keepdims |= always_keep_axes;
  return node_.add(op, {x}, node_.parameters(1, {"axes"}));
}

}  // namespace kiln::onnx
