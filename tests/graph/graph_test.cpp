#include <nlohmann/json.hpp>

#include "graph/evaluate.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "graph/serialize.h"
#include "support/support.h"

namespace kiln::test {
namespace {

using nlohmann::json;

/// y = max(flat(x) + flat(w), 0) in the shape of x, which the graph computes.
Graph example() {
  Graph graph;
  const ValueId x = graph.add_input("x", {kOpenSize, 2});
  const ValueId flat = graph.add_node("flat", Reshape{{-1}}, {x});
  const ValueId sum = graph.add_node("sum", Binary{}, {flat, graph.add_constant(floats({1}, {10}), "w")});
  const ValueId clip = graph.add_node("clip", Unary{{UnaryFunction::kClip, 0, INFINITY}}, {sum});
  const ValueId shape = graph.add_node("shape", ShapeOf{}, {x});
  graph.add_output(graph.add_node("y", Reshape{}, {clip}, {{"shape", shape}}));
  return graph;
}

::testing::AssertionResult is_refused(const std::function<void(Graph&)>& damage, std::string_view part) {
  Graph graph = example();
  damage(graph);
  return fails_with([&] { verify(graph); }, part);
}

TEST(Verifier, NamesWhatIsBroken) {
  EXPECT_NO_THROW(verify(example()));
  EXPECT_TRUE(is_refused([](Graph& g) { g.nodes[1].inputs[0] = 99; },
                         "Binary 'sum': tensor number 99 does not exist"));
  EXPECT_TRUE(is_refused([](Graph& g) { g.outputs[0].value = -1; }, "tensor number -1 does not exist"));
  EXPECT_TRUE(is_refused([](Graph& g) { std::swap(g.nodes[0], g.nodes[1]); }, "'flat' is used before"));
  EXPECT_TRUE(is_refused([](Graph& g) { std::swap(g.nodes[3], g.nodes[4]); }, "'shape' is used before"));
  EXPECT_TRUE(
      is_refused([](Graph& g) { g.nodes[1].outputs = g.nodes[0].outputs; }, "'flat' has two sources"));
  EXPECT_TRUE(is_refused([](Graph& g) { g.nodes[0].outputs.clear(); }, "'flat': it has no output"));
  EXPECT_TRUE(is_refused([](Graph& g) { g.outputs.clear(); }, "the network has no outputs"));
}

TEST(Graph, EvaluatesItsShapeArithmetic) {
  const Tensor y = evaluate(example(), std::vector{floats({2, 2}, {1, -20, 3, 4})})[0];
  EXPECT_TRUE(is_close(y, floats({2, 2}, {11, 0, 13, 14}), 0));
}

TEST(Graph, TakesAnyShapesUntilItIsSpecialized) {
  Graph graph = example();
  for (const int64_t batch : {3, 7}) {
    infer_shapes(graph, std::vector<Shape>{{batch, 2}});
    EXPECT_EQ(graph.values[graph.outputs[0].value].shape, (Shape{batch, 2}));
  }
  specialize(graph, std::vector<Shape>{{5, 2}});
  EXPECT_TRUE(graph.nodes.back().parameters.empty());
  EXPECT_TRUE(fails_with(
      [&] {
        infer_shapes(graph, std::vector<Shape>{{6, 2}});
      },
      "Reshape 'y': it cannot reshape 12 to [5, 2]"));
}

TEST(Graph, RefusesAShapeThatDependsOnData) {
  Graph graph;
  const ValueId x = graph.add_input("x", {2}, DataType::kInt64);
  graph.add_output(graph.add_node("y", Reshape{}, {x}, {{"shape", x}}));
  EXPECT_TRUE(fails_with([&] { infer_shapes(graph, std::vector<Shape>{{2}}); },
                         "its 'shape' (the tensor 'x') depends on the network's input data"));
}

TEST(Graph, SelectsOutputsByTensorOrLayerAndDropsTheRest) {
  Graph graph = example();
  graph.add_input("unused", {1});
  graph.nodes[0].name = "first layer";
  graph.select_outputs({"sum", "first layer", "sum"});
  EXPECT_EQ(graph.nodes.size(), 2);
  ASSERT_EQ(graph.inputs.size(), 1);
  const std::vector<Tensor> outputs = evaluate(graph, std::vector{floats({1, 2}, {1, -20})});
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_TRUE(is_close(outputs[0], floats({2}, {11, -10}), 0));
  EXPECT_TRUE(is_close(outputs[1], floats({2}, {1, -20}), 0));
  EXPECT_TRUE(fails_with([&] { graph.select_outputs({"y"}); }, "there is no tensor called 'y'"));
}

class Serialization : public ::testing::Test {
 protected:
  std::string save(const Graph& graph) {
    constants_.clear();
    return graph_to_json(graph,
                         [&](const Tensor& constant) {
                           constants_.push_back(constant);
                           return std::ssize(constants_) - 1;
                         })
        .dump();
  }
  Graph load(const std::string& text) const {
    return graph_from_json(json::parse(text),
                           [&](int64_t where, DataType, const Shape&) { return constants_.at(where); });
  }

 private:
  std::vector<Tensor> constants_;
};

TEST_F(Serialization, KeepsEverything) {
  Graph graph = example();
  infer_shapes(graph, std::vector<Shape>{{1, 2}});
  graph.metadata["labels"] = "a \"b\"\nc";
  graph.values[1] = {.name = "flat", .source_names = {"other"}, .half = true};
  const std::string text = save(graph);
  const Graph loaded = load(text);
  EXPECT_EQ(save(loaded), text);
  EXPECT_EQ(loaded.metadata, graph.metadata);
  EXPECT_TRUE(loaded.values[1].half);
  EXPECT_EQ(loaded.nodes[2].op.as<Unary>()->activation.beta, INFINITY);
  EXPECT_TRUE(
      is_close(evaluate(loaded, std::vector{floats({1, 2}, {1, -20})})[0], floats({1, 2}, {11, 0}), 0));
}

TEST_F(Serialization, KeepsWholeAndEmptyListsOfReals) {
  Graph graph;
  const ValueId x = graph.add_node("a", Resize{.scales = {1, 2}}, {graph.add_input("x", {1, 2})});
  graph.add_output(graph.add_node("b", Resize{.sizes = {1, 3}, .mode = ResizeMode::kCubic}, {x}));
  const Graph loaded = load(save(graph));
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(loaded.nodes[i].op.attributes(), graph.nodes[i].op.attributes());
}

TEST_F(Serialization, RefusesWhatItDoesNotKnow) {
  const auto refuses = [&](const std::string& where, const json& value, std::string_view part) {
    json stored = json::parse(save(example()));
    stored[json::json_pointer(where)] = value;
    return fails_with([&] { load(stored.dump()); }, part);
  };
  EXPECT_TRUE(refuses("/nodes/0/op", "Warp", "the operator 'Warp' is not known"));
  EXPECT_TRUE(refuses("/nodes/0/attributes/order", 1, "the attribute 'order' is not supported"));
  EXPECT_TRUE(refuses("/nodes/0/attributes/shape", "flat", "the attribute 'shape' cannot be flat"));
  EXPECT_TRUE(refuses("/nodes/1/attributes/function", "Gcd", "the attribute 'function' is 'Gcd'"));
  EXPECT_TRUE(refuses("/nodes/0/inputs/0", 99, "tensor number 99 does not exist"));
  EXPECT_TRUE(refuses("/values/0/type", "float8", "unknown data type 'float8'"));
}

}  // namespace
}  // namespace kiln::test
