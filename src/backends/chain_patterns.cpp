#include "backends/chain_patterns.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/normalization.h"

namespace kiln {
namespace {

bool is_plain(const Step& step, BinaryFunction function) {
  const auto* binary = step.op.as<Binary>();
  return binary != nullptr && binary->function == function && binary->activation.is_identity();
}

}  // namespace

std::optional<AttentionRoles> AttentionRoles::of(const Step& chain) {
  const std::vector<Step>& parts = chain.parts;
  AttentionRoles roles;
  size_t next = 0;
  if (is_plain(parts[0], BinaryFunction::kMul)) {
    const Tensor& factor = parts[0].inputs[1].constant;
    if (!factor || factor.size() != 1 || !chain.is_link(1, 0)) return std::nullopt;
    roles.scale = to_vector<float>(factor)[0];
    if (!std::isnormal(roles.scale)) return std::nullopt;
    ++next;
  }
  const Step& scores = parts[next];
  if (scores.op.as<MatMul>() == nullptr) return std::nullopt;
  roles.key = {next++, 1};
  if (next < parts.size() && is_plain(parts[next], BinaryFunction::kAdd)) {
    roles.mask = {next, chain.is_link(next, 0) ? 1U : 0U};
    if (parts[next++].outputs[0].shape != scores.outputs[0].shape) return std::nullopt;
  }
  if (next + 2 != parts.size()) return std::nullopt;
  const auto* softmax = parts[next].op.as<Softmax>();
  const size_t rank = scores.outputs[0].rank();
  const bool attends = softmax != nullptr && !softmax->log &&
                       normalize_axis(softmax->axis, rank) + 1 == rank && chain.op.as<MatMul>() != nullptr &&
                       chain.is_link(next + 1, 0);
  return attends ? std::optional(roles) : std::nullopt;
}

bool is_expectation(const Step& chain) {
  const auto* conv = chain.op.as<Conv>();
  if (chain.parts.size() != 2 || conv == nullptr || !chain.is_link(1, Conv::kData)) return false;
  const Step& first = chain.parts[0];
  const Step& last = chain.parts[1];
  const auto* softmax = first.op.as<Softmax>();
  if (softmax == nullptr || softmax->log || normalize_axis(softmax->axis, first.inputs[0].rank()) != 1)
    return false;
  const Geometry geometry = conv->geometry(last.input_shape(Conv::kData), last.input_shape(Conv::kWeights));
  return last.outputs[0].shape[1] == Extent(1) && last.inputs.size() <= Conv::kSkip &&
         std::ranges::all_of(geometry.axes, &WindowAxis::is_pointwise) &&
         last.inputs[Conv::kWeights].constant && !last.is_quantized();
}

}  // namespace kiln
