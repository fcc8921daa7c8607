#include "quant/placement/graph_part.h"

#include "engine/device.h"
#include "engine/planner.h"
#include "passes/passes.h"

namespace kiln {

GraphPart::GraphPart(Graph graph, const ValueIds& wanted, const KnownTensors& example)
    : outputs_(wanted), backend_(create_backend(Device())) {
  graph.inputs.clear();
  graph.outputs.clear();
  std::vector<Shape> shapes;
  for (const auto& [id, tensor] : example) {
    inputs_.push_back(id);
    shapes.push_back(tensor.shape());
    graph.inputs.push_back({graph.values[id].name, id, tensor.type(), tensor.shape()});
  }
  for (const ValueId id : wanted) graph.add_output(id, graph.values[id].type);
  graph.remove_unused();

  BatchedGraph lowered = {lower(std::move(graph), shapes, false)};
  for (const Value& value : lowered.graph.values)
    lowered.shapes.emplace_back(value.shape.begin(), value.shape.end());
  plan_ = make_plan(lowered, *backend_);
  program_ = backend_->load(plan_, backend_->compile(plan_, {}));
  executor_ = program_->create_executor(0);
}

KnownTensors GraphPart::run(const KnownTensors& known) {
  std::vector<const void*> inputs;
  for (const ValueId id : inputs_) inputs.push_back(known.at(id).data());
  KnownTensors results;
  std::vector<void*> outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Tensor& result = results[outputs_[i]] =
        Tensor(plan_.outputs[i].type, at_batch(plan_.outputs[i].shape, 1));
    outputs.push_back(result.data());
  }
  executor_->run(1, inputs, outputs);
  return results;
}

}  // namespace kiln
