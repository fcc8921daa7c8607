// FP16 is a storage type. It goes where the time goes, around the matrix operators. What may leave its range
// or needs its missing digits stays in FP32: sums, the arithmetic that follows from them, and box decoding.
#include "passes/precision.h"

#include "base/log.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/normalization.h"
#include "graph/ops/quantization.h"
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

/// An activation or a sum, which becomes part of the kernel of a matrix operator before it.
bool is_epilogue(const Node& node) {
  const auto* binary = node.op.as<Binary>();
  return node.op.as<Unary>() != nullptr || (binary != nullptr && binary->function == BinaryFunction::kAdd);
}

/// By node: the pinned ones, and those that read what may be beyond FP16's range because of them. Nothing
/// would be gained if the next layer rounded it. New weights or a normalisation set a new range.
std::vector<bool> kept_in_fp32(const Graph& graph, const std::set<size_t>& pinned) {
  std::vector<bool> is_kept = with_fused_producers(graph, pinned);
  std::vector<bool> is_wide(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const bool reads_wide = std::ranges::any_of(node.inputs, [&](ValueId input) { return is_wide[input]; });
    const bool sets_range = is_matrix_operator(node.op) || node.op.as<Standardize>() != nullptr ||
                            node.op.as<Softmax>() != nullptr;
    for (const ValueId output : node.outputs)
      is_wide[output] = is_float(graph.values[output].type) && (is_kept[i] || (reads_wide && !sets_range));
    is_kept[i] = is_kept[i] || reads_wide;
  }
  return is_kept;
}

}  // namespace

std::vector<bool> with_fused_producers(const Graph& graph, const std::set<size_t>& pinned) {
  std::vector<int64_t> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  std::vector<bool> is_pinned(graph.nodes.size());
  std::vector<bool> feeds_pinned_epilogue(graph.values.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    const bool may_fuse = readers[node.outputs[0]] == 1 && (is_matrix_operator(node.op) || is_epilogue(node));
    is_pinned[i] = pinned.contains(i) || (may_fuse && feeds_pinned_epilogue[node.outputs[0]]);
    if (!is_pinned[i] || !is_epilogue(node)) continue;
    for (const ValueId input : node.inputs) feeds_pinned_epilogue[input] = true;
  }
  return is_pinned;
}

void assign_fp16(Graph& graph, const std::set<size_t>& pinned) {
  const std::vector<bool> is_kept = kept_in_fp32(graph, pinned);
  // Layers may share their weights.
  std::vector<bool> is_read_in_fp32(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (is_kept[i] && is_matrix_operator(graph.nodes[i].op)) is_read_in_fp32[graph.nodes[i].inputs[1]] = true;
  }

  std::vector<bool> runs_in_fp16(graph.nodes.size());
  std::vector<Uses> uses(graph.values.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    bool leads_to_one = is_matrix_operator(node.op);
    if (leads_to_one && !is_kept[i]) {
      Tensor& weights = graph.values[node.inputs[1]].constant;
      runs_in_fp16[i] = !weights || fits_fp16(weights);
      if (runs_in_fp16[i]) {
        if (!is_read_in_fp32[node.inputs[1]]) weights = weights.converted(DataType::kFloat16);
        uses[node.inputs[0]].feeds_one = uses[node.inputs[1]].feeds_one = true;
      } else {
        log_warning("{} stays in FP32, because its weights are outside the range of FP16", node.subject());
      }
    }
    // Else a sum that is rounded for the next layer could lose its place in the epilogue of the one before.
    if (node.op.as<FakeQuantize>() != nullptr && uses[node.outputs[0]].feeds_one)
      uses[node.inputs[0]].feeds_one = true;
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
      graph.values[output].half = half && !is_kept[i] && is_float(graph.values[output].type);
    }
  }
}

}  // namespace kiln
