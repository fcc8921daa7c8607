#include "importers/darknet/network.h"

#include "graph/ops/reshaping.h"
#include "graph/size_checks.h"

namespace kiln::darknet {

Network::Network(int64_t channels, int64_t height, int64_t width) {
  Value& input = graph_.values[graph_.add_input("data", {kOpenSize, channels, height, width})];
  input.shape = {1, channels, height, width};
  element_count(input.shape);
}

void Network::begin_layer(std::string name) {
  layer_name_ = std::move(name);
  layer_start_ = graph_.nodes.size();
}

void Network::end_layer(ValueId output) {
  KILN_CHECK(graph_.nodes.size() > layer_start_ && graph_.nodes.back().outputs[0] == output);
  graph_.values[output].name = layer_name_;
  layers_.push_back(output);
  check_node_count(graph_.nodes.size(), "nodes");
}

ValueId Network::layer(int64_t reference) const {
  const auto count = static_cast<int64_t>(layers_.size());
  if (reference < -count || reference >= count) {
    fail("it refers to layer {}, but only {} come before it", reference, count);
  }
  return layers_[reference < 0 ? count + reference : reference];
}

ValueId Network::add(std::string_view part, const Op& op, const ValueIds& inputs) {
  const TensorType type = op.infer(graph_.types_of(inputs))[0];
  const ValueId output = graph_.add_node(layer_name_, op, inputs);
  const std::string name = fmt::format("{}/{}", layer_name_, part.empty() ? "raw" : part);
  if (!part.empty()) graph_.nodes.back().name = name;
  graph_.values[output] = {.name = name, .type = type.type, .shape = type.shape};
  return output;
}

ValueId Network::add_reshape_like(std::string_view part, ValueId value, ValueId model) {
  const ValueId shape = add("shape", ShapeOf{}, {model});
  const ValueId output = add(part, Reshape{shape_of(model)}, {value});
  graph_.nodes.back().op = Reshape{};
  graph_.nodes.back().parameters = {{"shape", shape}};
  return output;
}

ValueId Network::add_scalar(double value) {
  return graph_.add_constant(make_tensor<float>({}, {static_cast<float>(value)}));
}

ValueId Network::add_weights(std::string_view part, Shape shape, float centre, float spread) {
  element_count(shape);
  const ValueId id = graph_.add_value(fmt::format("{}/{}", layer_name_, part));
  graph_.values[id].shape = std::move(shape);
  weights_.push_back({layer_name_, id, centre, spread});
  return id;
}

void Network::damp_previous_layer(float factor) {
  const std::string& name = graph_.values[previous()].name;
  if (!weights_.empty() && weights_.back().layer == name) weights_.back().spread *= factor;
}

}  // namespace kiln::darknet
