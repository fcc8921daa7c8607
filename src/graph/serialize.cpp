#include "graph/serialize.h"

#include "graph/json_text.h"
#include "graph/size_checks.h"

namespace kiln {
namespace {

using nlohmann::json;

/// JSON has no infinity and no NaN.
json real_to_json(double real) {
  return std::isfinite(real) ? json(real)
                             : json{{"real", std::isnan(real) ? "nan"
                                             : real > 0       ? "inf"
                                                              : "-inf"}};
}

double real_from_json(const json& real) {
  return real.is_object() ? std::strtod(real.at("real").get<std::string>().c_str(), nullptr)
                          : real.get<double>();
}

json attribute_to_json(const Attribute& attribute) {
  if (const auto* real = std::get_if<double>(&attribute)) return real_to_json(*real);
  if (const auto* reals = std::get_if<Reals>(&attribute)) {
    json list = json::array();
    for (const double real : *reals) list.push_back(real_to_json(real));
    return list;
  }
  return std::visit([](const auto& plain) { return json(plain); }, attribute);
}

Attribute attribute_from_json(const json& attribute) {
  if (attribute.is_string()) return attribute.get<std::string>();
  if (attribute.is_number_integer()) return to_integer<int64_t>(attribute);
  if (!attribute.is_array()) return real_from_json(attribute);
  if (attribute.empty() || attribute[0].is_number_integer()) return to_integers<int64_t>(attribute);
  Reals reals;
  for (const json& real : attribute) reals.push_back(real_from_json(real));
  return reals;
}

DataType type_from_json(const json& owner) { return parse_data_type(owner.at("type").get<std::string>()); }

json value_to_json(const Value& value, const StoreConstant& store) {
  const DataType stored = value.constant ? value.constant.type()
                          : value.half   ? DataType::kFloat16
                                         : value.type;
  json result = {{"name", value.name}, {"source_names", value.source_names}, {"type", to_string(stored)}};
  if (value.constant)
    result["constant"] = {{"shape", value.constant.shape()}, {"offset", store(value.constant)}};
  return result;
}

void add_value_from_json(Graph& graph, const json& stored, const LoadConstant& load) {
  const DataType type = type_from_json(stored);
  if (const auto constant = stored.find("constant"); constant != stored.end()) {
    graph.add_constant(
        load(to_integer<int64_t>(constant->at("offset")), type, to_integers<int64_t>(constant->at("shape"))),
        stored.at("name"));
  } else {
    graph.values.push_back(
        {.name = stored.at("name"), .type = compute_type(type), .half = type == DataType::kFloat16});
  }
  Value& value = graph.values.back();
  stored.at("source_names").get_to(value.source_names);
}

json node_to_json(const Node& node) {
  json attributes = json::object();
  const Attributes defaults = Op::make(node.op.name()).attributes();
  for (const auto& [name, attribute] : node.op.attributes()) {
    if (attribute != defaults.at(name)) attributes[name] = attribute_to_json(attribute);
  }
  json parameters = json::object();
  for (const auto& [attribute, value] : node.parameters) parameters[attribute] = value;
  return {{"name", node.name},
          {"op", node.op.name()},
          {"attributes", attributes},
          {"inputs", node.inputs},
          {"outputs", node.outputs},
          {"parameters", parameters},
          {"source_layers", node.source_layers}};
}

Node node_from_json(const json& stored) {
  Attributes attributes;
  for (const auto& item : stored.at("attributes").items())
    attributes[item.key()] = attribute_from_json(item.value());
  Node node = {stored.at("name"), Op::make(stored.at("op").get<std::string>(), std::move(attributes))};
  node.inputs = to_integers<ValueId>(stored.at("inputs"));
  node.outputs = to_integers<ValueId>(stored.at("outputs"));
  stored.at("source_layers").get_to(node.source_layers);
  for (const auto& item : stored.at("parameters").items())
    node.parameters.push_back({item.key(), to_integer<ValueId>(item.value())});
  return node;
}

json ports_to_json(const std::vector<Port>& ports) {
  json list = json::array();
  for (const Port& port : ports) {
    list.push_back({{"name", port.name},
                    {"value", port.value},
                    {"type", to_string(port.type)},
                    {"shape", port.shape},
                    {"moved_to_nhwc", port.is_moved_to_nhwc}});
    if (port.count) list.back()["count"] = {{"output", port.count->output}, {"axis", port.count->axis}};
  }
  return list;
}

std::vector<Port> ports_from_json(const json& list) {
  std::vector<Port> ports;
  for (const json& port : list) {
    ports.push_back({port.at("name"), to_integer<ValueId>(port.at("value")), type_from_json(port),
                     to_integers<int64_t>(port.at("shape")), port.at("moved_to_nhwc")});
    if (const auto count = port.find("count"); count != port.end())
      ports.back().count = {to_integer<uint32_t>(count->at("output")), to_integer<int>(count->at("axis"))};
  }
  return ports;
}

}  // namespace

json graph_to_json(const Graph& graph, const StoreConstant& store) {
  json values = json::array();
  for (const Value& value : graph.values) values.push_back(value_to_json(value, store));
  json nodes = json::array();
  for (const Node& node : graph.nodes) nodes.push_back(node_to_json(node));
  return {{"values", std::move(values)},
          {"nodes", std::move(nodes)},
          {"inputs", ports_to_json(graph.inputs)},
          {"outputs", ports_to_json(graph.outputs)},
          {"metadata", graph.metadata}};
}

Graph graph_from_json(const json& json, const LoadConstant& load) {
  Graph graph;
  for (const auto& value : json.at("values")) add_value_from_json(graph, value, load);
  for (const auto& node : json.at("nodes")) graph.nodes.push_back(node_from_json(node));
  graph.inputs = ports_from_json(json.at("inputs"));
  graph.outputs = ports_from_json(json.at("outputs"));
  json.at("metadata").get_to(graph.metadata);
  check_limits(graph);
  verify(graph);
  return graph;
}

}  // namespace kiln
