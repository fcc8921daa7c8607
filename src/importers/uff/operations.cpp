#include "importers/uff/operations.h"

#include <cctype>

#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/ordering.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"

namespace kiln::uff {
namespace {

using enum BinaryFunction;
using enum Channels;

constexpr Activation kRelu = {UnaryFunction::kRelu};
constexpr Activation kRelu6 = {UnaryFunction::kClip, 0, 6};

/// The member of E that the field `func` names, which must be one of `known`. UFF spells them in lower case.
template <class E>
E function_of(const Record& record, std::initializer_list<std::string_view> known) {
  const std::string_view wanted = record.text("func");
  const std::span<const std::string_view> names = enum_names(E{});
  const auto found = std::ranges::find_if(names, [&](std::string_view name) {
    return std::ranges::equal(name, wanted, [](char a, char b) { return std::tolower(a) == b; });
  });
  if (found == names.end() || std::ranges::find(known, wanted) == known.end())
    fail("the function '{}' is not supported", wanted);
  return static_cast<E>(found - names.begin());
}

// Layers with a window.

Window window_of(const Record& record) {
  Window window = {record.integers("strides"), record.integers_or_none("dilation")};
  if (window.strides.empty() || window.strides.size() > 3)
    fail("it needs 1 to 3 strides, but has {}", window.strides.size());
  const Ints padding = record.integers_or_none("padding");
  for (int side = 0; side < 2; ++side) window.pads.insert(window.pads.end(), padding.begin(), padding.end());
  const std::string_view implicit =
      record.has("implicit_padding") ? record.text("implicit_padding") : "valid";
  if (implicit == "valid") return window;
  if (implicit != "same") fail("the implicit padding '{}' is not supported", implicit);
  if (std::ranges::any_of(padding, std::identity())) fail("it has both implicit and explicit padding");
  return {window.strides, window.dilations, {}, AutoPad::kSameUpper};
}

size_t rank_of(const Window& window) { return window.strides.size() + 2; }

/// Applies `op`, which wants its channels first, to data in the layer's order.
ValueId add_in_order(Layer& layer, size_t rank, const Op& op, ValueIds inputs,
                     std::vector<Parameter> parameters = {}) {
  const Ints to_canonical = layer.record().order(0).to_canonical(rank);
  inputs[0] = layer.transposed(inputs[0], to_canonical);
  const ValueId result = layer.add(op, std::move(inputs), std::move(parameters));
  return layer.transposed(result, inverse_permutation(to_canonical));
}

/// The weights as [K, C, kernel...], or as [C, K, kernel...] if `inputs_first`.
ValueId arranged_weights(Layer& layer, size_t rank, bool inputs_first) {
  Ints permutation = layer.record().order(1).to_canonical(rank);
  if (inputs_first) std::swap(permutation[0], permutation[1]);
  return layer.transposed(layer.input(1), permutation);
}

ValueIds conv(Layer& layer) {
  const Conv op = {window_of(layer.record()), layer.record().integer_or("number_groups", 1)};
  const size_t rank = rank_of(op.window);
  if (op.group > 1) {
    // Depthwise weights have an axis for the channel, and one for the filters of each channel.
    layer.constant_input(1, "weights");
    const Tensor by_channel = layer.constant_of(arranged_weights(layer, rank, true));
    if (Shape shape = by_channel.shape(); shape.size() == rank && shape[0] == op.group) {
      shape[0] *= std::exchange(shape[1], 1);
      return {add_in_order(layer, rank, op, {layer.input(0), layer.constant(by_channel.reshaped(shape))})};
    }
  }
  return {add_in_order(layer, rank, op, {layer.input(0), arranged_weights(layer, rank, false)})};
}

ValueIds conv_transpose(Layer& layer) {
  const Record& record = layer.record();
  if (record.integer_or("number_groups", 1) != 1) fail("groups are not supported");
  const ConvTranspose op = {window_of(record)};
  const size_t rank = rank_of(op.window);
  const Ints axes = record.order(0).to_canonical(rank);
  const ValueId sizes = layer.add(Gather{}, {layer.input(2), layer.list({axes.begin() + 2, axes.end()})});
  return {add_in_order(layer, rank, op, {layer.input(0), arranged_weights(layer, rank, true)},
                       {{"output_shape", sizes}})};
}

bool is_rectified(Layer& layer, ValueId value) {
  const Node* node = layer.producer(value);
  const auto* unary = node != nullptr ? node->op.as<Unary>() : nullptr;
  return unary != nullptr && (unary->activation == kRelu || unary->activation == kRelu6);
}

ValueIds pool(Layer& layer) {
  const Record& record = layer.record();
  const std::string_view function = record.text("func");
  if (function != "max" && function != "avg") fail("the function '{}' is not supported", function);
  Pool op = {function == "max" ? PoolKind::kMax : PoolKind::kAverage, record.integers("kernel"),
             window_of(record)};
  const size_t rank = rank_of(op.window);
  // Explicit padding was a Pad in TensorFlow: its zeros count in an average, and may win a maximum.
  const bool has_zeros = std::ranges::any_of(op.window.pads, std::identity());
  op.count_include_pad = has_zeros;
  ValueId x = layer.input(0);
  if (has_zeros && op.kind == PoolKind::kMax && !is_rectified(layer, x)) {
    const Ints axes = record.order(0).to_canonical(rank);
    x = layer.add(Pad{.pads = std::exchange(op.window.pads, {}), .axes = {axes.begin() + 2, axes.end()}},
                  {x});
  }
  return {add_in_order(layer, rank, op, {x})};
}

// Other layers.

ValueIds fully_connected(Layer& layer) {
  const ValueId rows = layer.transposed(layer.input(0), layer.record().order(0).to_canonical(2));
  return {layer.add(MatMul{}, {rows, arranged_weights(layer, 2, true)})};
}

ValueIds batch_norm(Layer& layer) {
  constexpr size_t kRank = 4;  // TensorFlow's fused batch norm takes no other.
  return {add_in_order(layer, kRank, BatchNorm{layer.record().real("epsilon")}, layer.inputs())};
}

/// TensorFlow's, which works along the last of four axes whatever order the converter wrote.
ValueIds local_response_norm(Layer& layer) {
  const Record& record = layer.record();
  const int64_t radius = window_attribute("window_size", {record.integer("window_size")}, 1, 0, 0)[0];
  const int64_t span = 2 * radius + 1;
  const Pool neighbours = {.kind = PoolKind::kAverage,
                           .kernel_shape = {1, span},
                           .window = {.pads = {0, radius, 0, radius}},
                           .count_include_pad = true};
  const ValueId x = layer.input(0);
  const ValueId mean = layer.add(neighbours, {layer.binary(kMul, x, x)});
  const ValueId energy =
      layer.binary(kMul, mean, layer.scalar(record.real("alpha") * static_cast<float>(span)));
  const ValueId base = layer.binary(kAdd, energy, layer.scalar(record.real("k")));
  return {layer.binary(kDiv, x, layer.binary(kPow, base, layer.scalar(record.real("beta"))))};
}

ValueIds softmax(Layer& layer) {
  // The converter writes 0 for TensorFlow's Softmax, which has no axis but the last.
  const int64_t axis = layer.record().integer_or("axis", 0);
  return {layer.add(Softmax{axis == 0 ? -1 : axis}, layer.inputs())};
}

ValueIds reduce(Layer& layer) {
  const Record& record = layer.record();
  const Reduce op = {.reduction = function_of<Reduction>(record, {"sum", "prod", "min", "max", "mean"}),
                     .axes = record.integers("axes"),
                     .keepdims = record.integer_or("keepdims", 0) != 0,
                     .first_default_axis = kMaxRank};
  return {layer.add(op, layer.inputs())};
}

template <bool kLargest>
ValueIds position_of_extreme(Layer& layer) {
  const int64_t axis = layer.record().integer("axis");
  const ValueId best = layer.add(TopIndices{.axis = axis, .k = 1, .largest = kLargest}, layer.inputs());
  return {layer.add(Cast{DataType::kInt32}, {layer.add(Squeeze{{axis}}, {best})})};
}

// Element by element.

ValueIds binary(Layer& layer) {
  const auto function =
      function_of<BinaryFunction>(layer.record(), {"add", "sub", "mul", "div", "min", "max"});
  return {layer.binary(function, layer.input(0), layer.input(1))};
}

ValueIds activation(Layer& layer) {
  constexpr float kSeluAlpha = 1.6732632F;
  constexpr float kSeluScale = 1.050701F;
  const ValueId x = layer.input(0);
  const std::string_view function = layer.record().text("func");
  if (function == "relu6") return {layer.unary(kRelu6, x)};
  if (function == "elu") return {layer.unary({UnaryFunction::kElu, 1}, x)};
  if (function == "selu")
    return {layer.binary(kMul, layer.unary({UnaryFunction::kElu, kSeluAlpha}, x), layer.scalar(kSeluScale))};
  if (function == "softsign")
    return {
        layer.binary(kDiv, x, layer.binary(kAdd, layer.unary({UnaryFunction::kAbs}, x), layer.scalar(1)))};
  return {
      layer.unary({function_of<UnaryFunction>(layer.record(), {"relu", "sigmoid", "tanh", "softplus"})}, x)};
}

ValueIds leaky_relu(Layer& layer) {
  return {layer.unary({UnaryFunction::kLeakyRelu, layer.record().real("alpha")}, layer.input(0))};
}

ValueIds unary(Layer& layer) {
  const ValueId x = layer.input(0);
  const std::string_view function = layer.record().text("func");
  if (function == "square") return {layer.binary(kMul, x, x)};
  if (function == "rsqrt")
    return {layer.unary({UnaryFunction::kReciprocal}, layer.unary({UnaryFunction::kSqrt}, x))};
  if (function == "pow") fail("the UFF converter left out the exponent of 'pow', so it cannot be computed");
  const auto plain = function_of<UnaryFunction>(
      layer.record(), {"neg", "abs", "sqrt", "exp", "log", "ceil", "floor", "sin", "cos", "tan", "asin",
                       "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"});
  return {layer.unary({plain}, x)};
}

// Shapes and movement.

ValueIds constant(Layer& layer) { return {layer.constant(layer.record().values())}; }

ValueIds identity(Layer& layer) {
  const ValueId x = layer.input(0);
  return {layer.constant_of(x) ? x : layer.unary({}, x)};
}

ValueIds concat(Layer& layer) { return {layer.add(Concat{layer.record().integer("axis")}, layer.inputs())}; }

ValueIds stack(Layer& layer) {
  const int64_t axis = layer.record().integer_or("axis", 0);
  ValueIds parts;
  for (const ValueId input : layer.inputs()) parts.push_back(layer.add(Unsqueeze{{axis}}, {input}));
  return {layer.add(Concat{axis}, parts)};
}

ValueIds expand_dims(Layer& layer) {
  return {layer.add(Unsqueeze{{layer.record().integer("axis")}}, layer.inputs())};
}

ValueIds squeeze(Layer& layer) {
  const Ints axes = layer.record().integers_or_none("axes");
  const ValueId x = layer.input(0);
  if (!axes.empty() || layer.constant_of(x)) return {layer.add(Squeeze{axes}, {x})};
  // TensorRT hid the batch from the graph, so a batch of one was never squeezed.
  const ValueId sample = layer.add(Slice{{0}, {1}}, {x});
  const ValueId sizes = layer.add(ShapeOf{}, {layer.add(Squeeze{}, {sample})});
  const ValueId shape = layer.add(Concat{0}, {layer.add(ShapeOf{0, 1}, {x}), sizes});
  return {layer.add(Reshape{}, {x}, {{"shape", shape}})};
}

ValueIds transpose(Layer& layer) {
  return {layer.add(Transpose{layer.record().integers("permutation")}, layer.inputs())};
}

ValueIds reshape(Layer& layer) {
  return {layer.add(Reshape{}, {layer.input(0)}, {{"shape", layer.input(1)}})};
}

ValueIds flatten(Layer& layer) { return {layer.add(Flatten{}, layer.inputs())}; }

ValueIds shape(Layer& layer) {
  return {layer.add(Cast{DataType::kInt32}, {layer.add(ShapeOf{}, layer.inputs())})};
}

ValueIds pad(Layer& layer) {
  const ValueId befores_then_afters = layer.add(Transpose{{1, 0}}, {layer.input(1)});
  return {layer.add(Pad{}, {layer.input(0)}, {{"pads", befores_then_afters}})};
}

ValueIds gather(Layer& layer) {
  return {layer.add(Gather{layer.record().integer_or("axis", 0)}, layer.inputs())};
}

/// The bounds may be shape arithmetic, so the masks are applied by operators.
ValueIds strided_slice(Layer& layer) {
  const Record& record = layer.record();
  Ints steps = to_vector<int64_t>(layer.constant_input(3, "strides"));
  if (steps.size() > kMaxRank) fail("it has {} strides, and the limit is {}", steps.size(), kMaxRank);
  const auto is_set = [&](std::string_view mask, size_t axis) {
    return (static_cast<uint64_t>(record.integer_or(mask, 0)) >> axis & 1U) != 0;
  };
  const auto where_set = [&](std::string_view mask, ValueId chosen, ValueId other) {
    Tensor bits(DataType::kBool, {std::ssize(steps)});
    for (size_t axis = 0; axis < steps.size(); ++axis) bits.values<bool>()[axis] = is_set(mask, axis);
    return layer.add(Where{}, {layer.constant(bits), chosen, other});
  };

  Ints shrunk;
  Ints firsts;
  Ints lasts;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (is_set("shrink_axis_mask", axis)) {
      shrunk.push_back(static_cast<int64_t>(axis));
      steps[axis] = 1;
    }
    firsts.push_back(steps[axis] > 0 ? 0 : INT32_MAX);
    lasts.push_back(steps[axis] > 0 ? INT32_MAX : INT32_MIN);
  }
  const ValueId begin = layer.input(1);
  ValueId starts = where_set("begin_mask", layer.list(firsts), begin);
  ValueId ends = where_set("end_mask", layer.list(lasts), layer.input(2));
  if (!shrunk.empty()) {
    const ValueId is_last = layer.binary(kEqual, begin, layer.list({-1}));
    const ValueId next = layer.binary(kAdd, begin, layer.list({1}));
    starts = where_set("shrink_axis_mask", begin, starts);
    ends = where_set("shrink_axis_mask", layer.add(Where{}, {is_last, layer.list(lasts), next}), ends);
  }
  const Slice op = {.axes = identity_permutation(steps.size()), .steps = steps};
  const ValueId part = layer.add(op, {layer.input(0)}, {{"starts", starts}, {"ends", ends}});
  return {shrunk.empty() ? part : layer.add(Squeeze{shrunk}, {part})};
}

constexpr Operation kOperations[] = {
    {"Activation", {1, 1}, kAsInput, activation},
    {"ArgMax", {1, 1}, kUnknown, position_of_extreme<true>},
    {"ArgMin", {1, 1}, kUnknown, position_of_extreme<false>},
    {"BatchNorm", {5, 5}, kByOrder, batch_norm},
    {"Binary", {2, 2}, kAsInput, binary},
    {"Concat", {1, SIZE_MAX}, kAsInput, concat},
    {"Const", {0, 0}, kUnknown, constant},
    {"Conv", {2, 2}, kByOrder, conv},
    {"ConvTranspose", {3, 3}, kByOrder, conv_transpose},
    {"ExpandDims", {1, 1}, kUnknown, expand_dims},
    {"Flatten", {1, 1}, kUnknown, flatten},
    {"FullyConnected", {2, 2}, kUnknown, fully_connected},
    {"Gather", {2, 2}, kUnknown, gather},
    {"GatherV2", {2, 2}, kUnknown, gather},
    {"Identity", {1, 1}, kAsInput, identity},
    {"LRN", {1, 1}, kAsInput, local_response_norm},
    {"LeakyRelu", {1, 1}, kAsInput, leaky_relu},
    {"Pad", {2, 2}, kAsInput, pad},
    {"Pool", {1, 1}, kByOrder, pool},
    {"Reduce", {1, 1}, kAsInput, reduce},
    {"Reshape", {2, 2}, kUnknown, reshape},
    {"Shape", {1, 1}, kUnknown, shape},
    {"Softmax", {1, 1}, kAsInput, softmax},
    {"Squeeze", {1, 1}, kUnknown, squeeze},
    {"Stack", {1, SIZE_MAX}, kUnknown, stack},
    {"StridedSlice", {4, 4}, kAsInput, strided_slice},
    {"Transpose", {1, 1}, kUnknown, transpose},
    {"Unary", {1, 1}, kAsInput, unary},
};

}  // namespace

const Operation* find_operation(std::string_view name) {
  for (const std::span<const Operation> table : {std::span<const Operation>(kOperations), plugins()}) {
    const auto found = std::ranges::find(table, name, &Operation::name);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

}  // namespace kiln::uff
