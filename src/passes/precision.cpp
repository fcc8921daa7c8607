// FP16 is a storage type. It goes where the time goes, around the matrix operators. What may leave its range
// or needs its missing digits stays in FP32: sums, the arithmetic that follows from them, and box decoding.
#include "base/log.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "passes/passes.h"

namespace kiln {
namespace {

bool is_matrix_operator(const Op& op) {
  return op.as<Conv>() != nullptr || op.as<ConvTranspose>() != nullptr || op.as<Linear>() != nullptr ||
         op.as<MatMul>() != nullptr;
}

bool fits_fp16(const Tensor& weights) {
  // Below this even the largest weight would keep only seven bits.
  constexpr float kSmallest = 0x1p-17F;
  if (weights.type() != DataType::kFloat32) return true;
  float largest = 0;
  for (const float weight : weights.values<float>()) largest = std::max(largest, std::abs(weight));
  return largest == 0 || (largest >= kSmallest && largest <= kMaxFloat16);
}

/// How a value's users depend on matrix operators.
struct Uses {
  bool feeds_one = false;
  bool leads_to_one = false;
};

/// Arithmetic after the last matrix operator decodes results; only a residual sum is still the network's
/// body.
bool is_decoding(const Graph& graph, const Node& node, const Uses& uses) {
  const auto* binary = node.op.as<Binary>();
  if (binary == nullptr || uses.leads_to_one) return false;
  return binary->function != BinaryFunction::kAdd || std::ranges::any_of(node.inputs, [&](ValueId input) {
           return static_cast<bool>(graph.values[input].constant);
         });
}

bool is_square(const Node& node) {
  const auto* binary = node.op.as<Binary>();
  return binary != nullptr && binary->function == BinaryFunction::kMul && node.inputs[0] == node.inputs[1];
}

bool reads_only_halves(const Graph& graph, const Node& node) {
  bool any = false;
  for (const ValueId input : node.inputs) {
    const Value& value = graph.values[input];
    if (value.constant || !is_float(value.type)) continue;
    if (!value.half) return false;
    any = true;
  }
  return any;
}

}  // namespace

void assign_fp16(Graph& graph) {
  std::vector<bool> runs_in_fp16(graph.nodes.size());
  std::vector<Uses> uses(graph.values.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    bool leads_to_one = is_matrix_operator(node.op);
    if (leads_to_one) {
      Tensor& weights = graph.values[node.inputs[1]].constant;
      runs_in_fp16[i] = !weights || fits_fp16(weights);
      if (runs_in_fp16[i]) {
        weights = weights.converted(DataType::kFloat16);
        uses[node.inputs[0]].feeds_one = uses[node.inputs[1]].feeds_one = true;
      } else {
        log_warning("{} stays in FP32, because its weights are outside the range of FP16", node.subject());
      }
    }
    for (const ValueId output : node.outputs) leads_to_one = leads_to_one || uses[output].leads_to_one;
    for (const ValueId input : node.inputs)
      uses[input].leads_to_one = uses[input].leads_to_one || leads_to_one;
  }

  for (const Port& port : graph.inputs) graph.values[port.value].half = port.type == DataType::kFloat16;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const ValueId output : node.outputs) {
      const bool stays_half = !node.op.needs_fp32() && !is_square(node) &&
                              !is_decoding(graph, node, uses[output]) && reads_only_halves(graph, node);
      const bool half = is_matrix_operator(node.op) ? runs_in_fp16[i] : uses[output].feeds_one || stays_half;
      graph.values[output].half = half && is_float(graph.values[output].type);
    }
  }
}

}  // namespace kiln
