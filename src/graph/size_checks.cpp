#include "graph/size_checks.h"

#include "graph/ops/einsum.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

/// Stored weights may be cast, transposed and scaled so many times without counting against the limit.
constexpr int64_t kFreeStepsPerWeight = 16;
/// A product takes time out of all proportion to its result, so its arithmetic counts too.
constexpr int64_t kMultiplyAddsPerByte = 16;

void check_rank(std::string_view kind, const std::string& name, const Shape& shape) {
  if (shape.size() > kMaxRank)
    fail("{} '{}': it has {} dimensions, and the limit is {}", kind, name, shape.size(), kMaxRank);
}

void check_operand_counts(size_t inputs, size_t outputs) {
  if (inputs > kMaxOperands) fail("it has {} inputs, and the limit is {}", inputs, kMaxOperands);
  if (outputs > kMaxOperands) fail("it has {} outputs, and the limit is {}", outputs, kMaxOperands);
}

int64_t computed_bytes(const Value& value) {
  return element_count(value.shape) * static_cast<int64_t>(size_of(value.type));
}

}  // namespace

void check_node_count(size_t count, std::string_view things) {
  if (count > kMaxNodes) fail("it has more than {} {}, which is the limit", kMaxNodes, things);
}

void check_limits(const Graph& graph) {
  check_node_count(graph.nodes.size(), "nodes");
  check_operand_counts(graph.inputs.size(), graph.outputs.size());
  for (const Port& port : graph.inputs) check_rank("input", port.name, port.shape);
  for (const Value& value : graph.values) check_rank("constant", value.name, value.constant.shape());
  for (const Node& node : graph.nodes)
    with_subject(node.subject(), [&] { check_operand_counts(node.inputs.size(), node.outputs.size()); });
}

int64_t bounded_product(int64_t a, int64_t b) {
  constexpr int64_t kMost = int64_t{1} << 50;
  return a > kMost / std::max<int64_t>(b, 1) ? kMost : a * b;
}

int64_t reference_work(const Op& op, InputTypes inputs) {
  if (const auto* einsum = op.as<Einsum>()) return einsum->term_count(inputs);
  if (const auto* pool = op.as<Pool>())
    return bounded_product(element_count(op.infer(inputs)[0].shape), element_count(pool->kernel_shape));
  return op.multiply_adds(inputs);
}

bool is_worth_folding(const Op& op, const Shape& output) {
  constexpr int64_t kMostExpanded = 1 << 16;  // Anything larger is cheaper as a view than in the engine file.
  return op.as<Expand>() == nullptr || element_count(output) <= kMostExpanded;
}

FoldingBudget::FoldingBudget(const Graph& graph) : graph_(graph), is_constant_(graph.values.size()) {
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (!graph.values[id].constant) continue;
    is_constant_[id] = true;
    left_ += kFreeStepsPerWeight * computed_bytes(graph.values[id]);
  }
}

void FoldingBudget::charge(const Node& node, const Op& op) {
  const Shape& shape = graph_.values[node.outputs[0]].shape;
  const bool is_known = op.as<ShapeOf>() != nullptr ||
                        std::ranges::all_of(node.inputs, [&](ValueId id) { return is_constant_[id]; });
  if (!is_known || !is_worth_folding(op, shape)) return;
  left_ -= reference_work(op, graph_.types_of(node.inputs)) / kMultiplyAddsPerByte;
  for (const ValueId id : node.outputs) {
    is_constant_[id] = true;
    left_ -= computed_bytes(graph_.values[id]);
  }
  if (left_ < 0) {
    fail("with its {} result, the constants that the model computes exceed the limit of {} MiB",
         to_string(shape), kMaxComputedBytes >> 20);
  }
}

}  // namespace kiln
