// The ONNX operators that count, and those that compare an element's position with something.
#include "graph/ops/indexing.h"
#include "graph/ops/sequence.h"
#include "importers/onnx/operators.h"
#include "importers/onnx/shape_arithmetic.h"
#include "importers/onnx/tensors.h"

namespace kiln::onnx {
namespace {

using enum BinaryFunction;

/// Each of `bounds` has one element.
ValueId sequence(SourceNode& node, ValueIds bounds) {
  for (ValueId& bound : bounds) bound = node.add(Reshape{{1}}, {bound});
  const ValueId joined = join(node, bounds);
  return node.add(Sequence{}, {joined}, {{"bounds", joined}});
}

ValueId count_to(SourceNode& node, ValueId limit) {
  return sequence(node, {node.integers({0}), limit, node.integers({1})});
}

ValueId range(SourceNode& node) {
  node.ignore({"stash_type"});  // Counting is always done in double precision.
  return sequence(node, node.inputs());
}

/// For each element of a matrix like the last two axes of `x`, how far it is above the main diagonal.
ValueId diagonal_numbers(SourceNode& node, ValueId x) {
  const ValueId rows = node.add(Unsqueeze{{1}}, {count_to(node, sizes(node, x, -2, -1))});
  return node.binary(kSub, count_to(node, sizes(node, x, -1)), rows);
}

ValueId eye_like(SourceNode& node) {
  const ValueId x = node.input(0);
  const DataType type = node.has("dtype") ? to_data_type(node.take_integer("dtype")) : node.type_of(x);
  const ValueId diagonal = node.integers({node.take<int64_t>("k", 0)});
  return node.add(Cast{type}, {node.binary(kEqual, diagonal_numbers(node, x), diagonal)});
}

ValueId triangle(SourceNode& node) {
  const ValueId x = node.input(0);
  const ValueId edge = node.has_input(1) ? node.input(1) : node.integers({0});
  const ValueId outside =
      node.binary(node.take("upper", true) ? kLess : kGreater, diagonal_numbers(node, x), edge);
  return node.add(Where{}, {outside, node.add_constant(Tensor(node.type_of(x), {})), x});
}

ValueId one_hot(SourceNode& node) {
  const auto axis = node.take<int64_t>("axis", -1);
  const ValueId depth = node.add(Cast{DataType::kInt64}, {node.input(1)});
  const ValueId indices = node.add(Unsqueeze{{axis}}, {node.add(Cast{DataType::kInt64}, {node.input(0)})});
  const ValueId negative = node.binary(kLess, indices, node.integers({0}));
  const ValueId wrapped = node.add(Where{}, {negative, node.binary(kAdd, indices, depth), indices});

  // The classes lie along `axis`, with a 1 for each axis after it.
  const ValueId later = node.add(Slice{{1}, {kMaxRank}}, {sizes(node, indices, axis)});
  const ValueId column = join(node, {node.integers({-1}), ones_like(node, later)});
  const ValueId is_on = node.binary(kEqual, wrapped, reshape(node, count_to(node, depth), column));
  const ValueId off = node.add(Gather{}, {node.input(2), node.integers({0})});
  const ValueId on = node.add(Gather{}, {node.input(2), node.integers({1})});
  return node.add(Where{}, {is_on, on, off});
}

}  // namespace

ValueId is_above_diagonal(SourceNode& node, ValueId x) {
  return node.binary(kGreater, diagonal_numbers(node, x), node.integers({0}));
}

std::span<const Rule> position_rules() {
  static const Rule kRules[] = {
      {"EyeLike", {1, 1}, eye_like},
      {"OneHot", {3, 3}, one_hot},
      {"Range", {3, 3}, range},
      {"Trilu", {1, 2}, triangle},
  };
  return kRules;
}

}  // namespace kiln::onnx
