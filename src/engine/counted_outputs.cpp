// Padding is harmless if every later operator treats the rows as it would the samples of a batch, so the
// batch tracer does the proving.
#include "engine/counted_outputs.h"

#include "engine/batch.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/trim.h"

namespace kiln {
namespace {

/// Each output's shape, with the number of rows of `trimmed` as the batch.
std::vector<Extents> trace_rows(Graph graph, ValueId trimmed) {
  std::erase_if(graph.nodes, [&](const Node& node) { return node.outputs[0] == trimmed; });
  for (Port& port : graph.inputs) port.shape = graph.values[port.value].shape;
  const Value& rows = graph.values[trimmed];
  graph.inputs.insert(graph.inputs.begin(), {rows.name, trimmed, rows.type, rows.shape});
  std::vector<Shape> shapes;
  for (const Port& port : graph.inputs) shapes.push_back(port.shape);
  graph.inputs[0].shape[0] = kOpenSize;
  shapes[0][0] = std::max<int64_t>(shapes[0][0], 2);

  const BatchedGraph traced = trace_separate_samples(graph, shapes);
  std::vector<Extents> outputs;
  for (const Port& port : traced.graph.outputs) outputs.push_back(traced.shapes[port.value]);
  return outputs;
}

/// Adds the output that holds `factor` times `count`, and returns its position.
size_t add_count_output(Graph& graph, const std::string& name, ValueId count, int64_t factor) {
  if (factor != 1) {
    const ValueId multiplier = graph.add_constant(make_tensor<int64_t>({}, {factor}));
    count = graph.add_node(name, Binary{BinaryFunction::kMul}, {count, multiplier});
    graph.values[count].type = DataType::kInt64;
  }
  graph.outputs.push_back({name, count, DataType::kInt64});
  return graph.outputs.size() - 1;
}

}  // namespace

void bound_outputs(Graph& graph) {
  std::vector<Node> trims;
  for (Node& node : graph.nodes) {
    if (node.op.as<Trim>() == nullptr) continue;
    trims.push_back(node);
    node.op = Cast{graph.values[node.outputs[0]].type};
    node.inputs.pop_back();
  }
  const Graph padded = trims.empty() ? Graph() : graph;
  for (const Node& trim : trims) {
    const std::string subject = fmt::format(
        "the number of rows of '{}' depends on the data, which is supported only if each row goes on by "
        "itself, as a sample of a batch does",
        graph.values[trim.outputs[0]].name);
    with_subject(subject, [&] {
      const std::vector<Extents> shapes = trace_rows(padded, trim.outputs[0]);
      for (size_t i = 0; i < shapes.size(); ++i) {
        const auto counted = std::ranges::find_if_not(shapes[i], &Extent::is_fixed);
        if (counted == shapes[i].end()) continue;
        const std::string name = graph.outputs[i].name;
        if (graph.outputs[i].count) fail("the output '{}' has two such sizes", name);
        const size_t output = add_count_output(graph, name + "/count", trim.inputs[1], counted->per_sample);
        graph.outputs[i].count = {output, static_cast<int>(counted - shapes[i].begin())};
      }
    });
  }
}

size_t visible_output_count(const Graph& graph) {
  const auto has_count = [](const Port& port) { return port.count.has_value(); };
  return graph.outputs.size() - std::ranges::count_if(graph.outputs, has_count);
}

}  // namespace kiln
