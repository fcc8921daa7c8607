#include "quant/ranges/tensor_watcher.h"

#include "passes/passes.h"

namespace kiln {
namespace {

bool is_copy(const Step& step) { return step.inputs[0].value == step.outputs[0].value; }

}  // namespace

TensorWatcher::TensorWatcher(const Graph& graph, const std::vector<Shape>& shapes, const Device& device)
    : backend_(create_backend(device)) {
  lowered_.graph = lower(graph, shapes, false);
  for (const Value& value : lowered_.graph.values)
    lowered_.shapes.emplace_back(value.shape.begin(), value.shape.end());
  plan_ = make_plan(lowered_, *backend_, {}, {}, Chaining::kForbidden);
  program_ = backend_->load(plan_, backend_->compile(plan_, {}));
  executor_ = program_->create_executor(0);

  has_kernel_.resize(lowered_.graph.values.size());
  for (const Step& step : plan_.steps) {
    if (!is_copy(step)) has_kernel_[step.outputs[0].value] = true;
  }
  view_readers_.resize(has_kernel_.size());
  for (const Node& node : lowered_.graph.nodes) {
    if (has_kernel_[node.outputs[0]]) continue;
    for (const ValueId input : node.inputs) ++view_readers_[input];
  }
}

void TensorWatcher::run(std::span<const Tensor> inputs, const See& see) {
  const Graph& graph = lowered_.graph;
  // A tensor is held only until the last view of it has been made.
  std::vector<int64_t> readers = view_readers_;
  std::vector<Tensor> held;
  for (const Value& value : graph.values) held.push_back(value.constant);
  const auto show = [&](ValueId id, Tensor tensor) {
    see(id, tensor);
    if (readers[id] > 0) held[id] = std::move(tensor);
  };
  auto next = graph.nodes.begin();
  const auto show_views = [&] {
    for (; next != graph.nodes.end() && !has_kernel_[next->outputs[0]]; ++next) {
      const Value& result = graph.values[next->outputs[0]];
      std::vector<Tensor> parts;
      for (const ValueId id : next->inputs)
        parts.push_back(--readers[id] == 0 ? std::exchange(held[id], {}) : held[id]);
      show(next->outputs[0], element_count(result.shape) == 0 ? Tensor(result.type, result.shape)
                                                              : next->op.evaluate(parts)[0]);
    }
  };

  std::vector<const void*> input_pointers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    KILN_CHECK(inputs[i].type() == plan_.inputs[i].type && has_shape(inputs[i], plan_.inputs[i].shape, 1));
    input_pointers.push_back(inputs[i].data());
    show(graph.inputs[i].value, inputs[i]);
  }
  show_views();

  std::vector<Tensor> outputs;
  std::vector<void*> output_pointers;
  for (const Layout& output : plan_.outputs)
    output_pointers.push_back(outputs.emplace_back(output.type, at_batch(output.shape, 1)).data());
  const auto computes = [&](size_t step) { return !is_copy(plan_.steps[step]); };
  const auto show_result = [&](size_t step, Tensor output) {
    KILN_CHECK(next->outputs[0] == plan_.steps[step].outputs[0].value);
    show((next++)->outputs[0], std::move(output));
    show_views();
  };
  executor_->run_watched(1, input_pointers, output_pointers, {computes, show_result});
}

}  // namespace kiln
