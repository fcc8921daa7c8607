// The ONNX operators that rank, accumulate or suppress.
#include "graph/ops/ordering.h"

#include "graph/ops/suppression.h"
#include "graph/ops/trim.h"
#include "importers/onnx/operators.h"
#include "importers/onnx/shape_arithmetic.h"

namespace kiln::onnx {
namespace {

Converter position_of_extreme(bool largest) {
  return [=](SourceNode& node) {
    const TopIndices op = {.axis = node.take<int64_t>("axis", 0),
                           .largest = largest,
                           .select_last_index = node.take("select_last_index", false)};
    const ValueId position = node.add(op, node.inputs());
    return node.take("keepdims", true) ? position : node.add(Squeeze{{op.axis}}, {position});
  };
}

ValueId cumulative_sum(SourceNode& node) {
  const Op op = Op(CumSum{}).with(node.take_all({"exclusive", "reverse"}));
  return node.add(op, {node.input(0)}, {{"axis", node.input(1)}});
}

/// 1 at the first maximum along the axis, and 0 elsewhere.
ValueId mark_maximum(SourceNode& node, ValueId x, int64_t axis) {
  const ValueId one = node.add_constant(make_tensor<int64_t>({}, {1}));
  const ValueId ones = node.add(Expand{}, {one}, {{"shape", sizes(node, x)}});
  const ValueId positions = node.add(CumSum{.axis = axis, .exclusive = true}, {ones});
  return node.add(Cast{}, {node.binary(BinaryFunction::kEqual, positions, node.add(TopIndices{axis}, {x}))});
}

ValueId hardmax(SourceNode& node) {
  const ValueId x = node.input(0);
  if (node.opset() >= 13) return mark_maximum(node, x, node.take<int64_t>("axis", -1));
  const ValueId marks = mark_maximum(node, node.add(Flatten{node.take<int64_t>("axis", 1)}, {x}), 1);
  return reshape(node, marks, sizes(node, x));
}

ValueId non_max_suppression(SourceNode& node) {
  ValueId scores = node.input(1);
  if (!node.has_input(4)) {
    // With no threshold, even a score of minus infinity makes a candidate.
    using Limits = std::numeric_limits<float>;
    scores = node.add(Unary{{UnaryFunction::kClip, Limits::lowest(), Limits::infinity()}}, {scores});
  }
  const NonMaxSuppression op = {.center_point_box = node.take("center_point_box", false)};
  const ValueId rows =
      node.add(op, {node.input(0), scores},
               node.parameters(2, {"max_output_boxes_per_class", "iou_threshold", "score_threshold"}));
  node.add_output();
  // Values are numbered as they are added.
  return node.add(Trim{}, {rows, rows + 1});
}

ValueId top_k(SourceNode& node) {
  if (!node.has_input(1) && !node.has("k")) fail("its 'k' is missing");
  node.ignore({"sorted"});  // Without it any order will do.
  const Op op = Op(TopK{}).with(node.take_all({"axis", "k", "largest"}));
  const ValueId values = node.add(op, {node.input(0)}, node.parameters(1, {"k"}));
  node.add_output();
  return values;
}

}  // namespace

std::span<const Rule> ordering_rules() {
  static const Rule kRules[] = {
      {"ArgMax", {1, 1}, position_of_extreme(true)},
      {"ArgMin", {1, 1}, position_of_extreme(false)},
      {"CumSum", {2, 2}, cumulative_sum},
      {"Hardmax", {1, 1}, hardmax},
      {"NonMaxSuppression",
       {2, 5},
       non_max_suppression,
       "Its limits must be known at build time, and later layers must treat each row by itself"},
      {"TopK", {1, 2}, top_k, "`K` must be known at build time"},
  };
  return kRules;
}

}  // namespace kiln::onnx
