#include "quant/reference_run.h"

#include "quant/difference.h"
#include "quant/threaded_reference.h"

namespace kiln {

ReferenceRun::ReferenceRun(const Graph& graph, std::span<const Tensor> inputs, ThreadPool& pool)
    : pool_(pool),
      producers_(graph.values.size()),
      uses_(graph.values.size()),
      magnitudes_(graph.values.size()) {
  for (const Value& value : graph.values) contents_.push_back(value.constant);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) ++uses_[id];
    for (const ValueId id : node.outputs) producers_[id] = &node;
  }
  for (size_t i = 0; i < inputs.size(); ++i) store(graph.inputs[i].value, inputs[i]);
}

void ReferenceRun::release(ValueId id) {
  if (--uses_[id] == 0) contents_[id] = {};
}

Tensor ReferenceRun::get(ValueId id) {
  KILN_CHECK(uses_[id] > 0);
  const auto is_known = [&](ValueId value) { return static_cast<bool>(contents_[value]); };
  // A list of its own, since a graph may be deeper than the stack.
  for (ValueIds pending = {id}; !pending.empty();) {
    if (is_known(pending.back())) {
      pending.pop_back();
      continue;
    }
    const Node& node = *producers_[pending.back()];
    const auto missing = std::ranges::find_if_not(node.inputs, is_known);
    if (missing == node.inputs.end()) {
      run(node);
    } else {
      pending.push_back(*missing);
    }
  }
  return contents_[id];
}

void ReferenceRun::run(const Node& node) {
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) inputs.push_back(contents_[id]);
  const std::vector<Tensor> outputs =
      with_subject(node.subject(), [&] { return evaluate_threaded(node.op, inputs, pool_); });
  for (size_t i = 0; i < outputs.size(); ++i) store(node.outputs[i], outputs[i]);
  for (const ValueId id : node.inputs) release(id);
}

void ReferenceRun::store(ValueId id, Tensor tensor) {
  magnitudes_[id] = largest_magnitude(tensor);
  contents_[id] = std::move(tensor);
}

}  // namespace kiln
