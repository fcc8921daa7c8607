#include "builder/input_shapes.h"

#include "engine/batch.h"

namespace kiln {
namespace {

size_t find_input(const Graph& graph, const std::string& name) {
  if (name.empty() && graph.inputs.size() == 1) return 0;
  std::string names;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i].name == name) return i;
    names += fmt::format("{}'{}'", i > 0 ? ", " : "", graph.inputs[i].name);
  }
  if (name.empty())
    fail("a shape needs the name of its input, as in NAME=1x3x224x224; the inputs are {}", names);
  fail("there is no input called '{}'; the inputs are {}", name, names);
}

}  // namespace

std::vector<Shape> requested_shapes(const Graph& graph, const BuildOptions& options) {
  if (options.max_batch < 0) fail(Fault::kCaller, "the batch cannot be {}", options.max_batch);
  std::vector<Shape> shapes;
  for (const Port& port : graph.inputs) shapes.push_back(port.shape);
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; })) {
      fail(Fault::kCaller, "every size of the shape {} must be at least 1", to_string(shape));
    }
    const size_t input = find_input(graph, name);
    const Port& port = graph.inputs[input];
    if (shape.size() != port.shape.size()) {
      fail("the input '{}' is {}, so its shape needs {} sizes, not the {} of {}", port.name,
           to_string(port.shape), port.shape.size(), shape.size(), to_string(shape));
    }
    shapes[input] = shape;
  }
  if (options.max_batch > 1 && (shapes.empty() || !carries_batch(graph, 0)))
    fail("the model has no batch axis");
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!carries_batch(graph, i)) continue;
    if (shapes[i][0] == kOpenSize) shapes[i][0] = i > 0 && carries_batch(graph, 0) ? shapes[0][0] : 1;
  }
  return options.max_batch > 0 ? with_batch(graph, shapes, options.max_batch) : shapes;
}

void require_known_sizes(const Graph& graph, const std::vector<Shape>& shapes) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    if (std::ranges::count(shapes[i], kOpenSize) > 0) {
      fail("the input '{}' has open sizes; give them with --shape {}={}", name, name, to_string(shapes[i]));
    }
    with_subject(fmt::format("input '{}'", name), [&] { element_count(shapes[i]); });
  }
}

}  // namespace kiln
