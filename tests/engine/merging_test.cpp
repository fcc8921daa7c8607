#include <random>

#include "engine/demanding_backend.h"
#include "engine/planned_network.h"
#include "engine/random_graph.h"
#include "engine/siblings.h"
#include "engine/tensor_list.h"
#include "graph/evaluate.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"

namespace kiln::test {
namespace {

/// Its weights are whole numbers, so that results are exact. Every step costs the same, and no chain pays.
class Merging : public ::testing::Test, protected GraphWriter {
 protected:
  ValueId whole(const Shape& shape, DataType type = DataType::kFloat32) {
    return constant(whole_numbers(type, shape, graph().values.size()));
  }

  ValueId layer(const std::string& name, ValueId from, int64_t filters, const Conv& op = {}) {
    return graph().add_node(name, op, {from, whole({filters, 8, 1, 1}), whole({filters})});
  }

  ValueId int8_layer(const std::string& name, ValueId from, float scale, bool symmetric = true) {
    const ValueId zero_points =
        symmetric ? constant(Tensor(DataType::kInt8, {8})) : whole({8}, DataType::kInt8);
    const ValueId weights = add(Dequantize{0}, {whole({8, 8, 1, 1}, DataType::kInt8),
                                                constant(floats({8}, std::vector(8, scale))), zero_points});
    return graph().add_node(name, Conv{}, {from, weights, whole({8})});
  }

  /// A kernel that reads any layout, and rounds nothing.
  ValueId peak(ValueId from) { return add(Reduce{Reduction::kMax, {-1}}, {from}); }

  /// Checks the results too.
  PlannedNetwork plan() {
    infer_shapes(graph(), input_shapes());
    const std::unique_ptr<Backend> backend = create_chaining_backend(0, traits);
    PlannedNetwork network(graph(), input_shapes(), *backend);
    expect_exact_results(*backend, network.plan, graph());
    return network;
  }

  /// "a|b c" for two convolutions that are merged, and a third.
  std::string convolutions() {
    const PlannedNetwork network = plan();
    std::string text;
    for (const Step& step : network.plan.steps) {
      for (const Step& part : step.all_parts()) {
        if (part.op.as<Conv>() == nullptr) continue;
        for (const LayerInfo& layer : network.describe_apart(part, 1)) text += layer.name + '|';
        text.back() = ' ';
      }
    }
    return text.substr(0, text.size() - 1);
  }

  ChainTraits traits = {.estimated = [](const Step& /*chain*/) { return 9; }};
  const ValueId x = add(Transpose{{0, 3, 1, 2}}, {input({3, 4, 4, 8})});
};

TEST_F(Merging, JoinsThoseWithTheSameWindowAndActivation) {
  output(peak(layer("a", x, 16)));
  output(peak(layer("strided", x, 8, {{.strides = {2, 2}}})));
  output(peak(layer("b", x, 8)));
  output(peak(layer("rectified", x, 8, {.epilogue = {{UnaryFunction::kRelu}}})));
  output(peak(layer("odd", x, 5)));
  output(peak(layer("c", x, 24)));
  EXPECT_EQ(convolutions(), "a|b|c strided rectified odd");
}

TEST_F(Merging, JoinsFullyConnectedLayers) {
  const ValueId tokens = graph().inputs[0].value;
  for (const char* name : {"q", "k", "v"})
    output(peak(graph().add_node(name, Linear{}, {tokens, whole({16, 8}), whole({16})})));
  EXPECT_EQ(convolutions(), "q|k|v");
}

TEST_F(Merging, LeavesThoseThatWouldLoseABetterChain) {
  for (const std::string name : {"a", "b"}) output(peak(layer(name + "2", layer(name, x, 8), 8)));
  EXPECT_EQ(convolutions(), "a|b a2 b2");
  traits.estimated = [](const Step& chain) {
    return chain.parts.size() == 2 && chain.op.as<Conv>() != nullptr ? 1 : 9;
  };
  EXPECT_EQ(convolutions(), "a a2 b b2");
}

TEST_F(Merging, LeavesThoseThatWouldNeedCopies) {
  const ValueId filler = layer("filler", x, 8, {.epilogue = {{UnaryFunction::kRelu}}});
  output(peak(add(Concat{}, {layer("a", x, 8), filler})));
  const ValueId other = layer("other", filler, 8);
  output(peak(add(Concat{}, {layer("b", x, 8), other})));
  EXPECT_EQ(convolutions(), "filler a other b");
}

TEST_F(Merging, WritesInPlaceAtEitherEndOfAConcat) {
  for (const bool at_end : {false, true}) {
    const ValueId from = at_end ? x : add(Unary{{UnaryFunction::kNeg}}, {x});
    const std::string name = at_end ? "end_" : "start_";
    const ValueId inner = layer(name + "inner", layer(name + "a", from, 8), 8);
    const ValueId outer = layer(name + "b", from, 16);
    output(peak(add(Concat{}, at_end ? ValueIds{inner, outer} : ValueIds{outer, inner})));
  }
  EXPECT_EQ(convolutions(), "start_a|start_b start_inner end_b|end_a end_inner");
  const PlannedNetwork network = plan();
  for (const Step& step : network.plan.steps) EXPECT_FALSE(step.name.ends_with("/copy")) << step.name;

  Description description = {.tensors = list_tensors(network, graph())};
  for (const Step& step : network.plan.steps) description.layers.push_back(network.describe(step, 3));
  EXPECT_EQ(description.tensors[description.tensor_index("end_b")].shape, (Shape{3, 16, 4, 4}));
  EXPECT_EQ(description.layers[description.layer_index("end_b")].shape, (Shape{3, 24, 4, 4}));
}

TEST_F(Merging, JoinsInt8LayersThatAreRoundedAlikeOrNotAtAll) {
  const ValueId bytes = rounded(x, {1});
  output(peak(rounded(int8_layer("a", bytes, 1), {4})));
  output(peak(rounded(int8_layer("finer", bytes, 1), {2})));
  output(peak(rounded(int8_layer("b", bytes, 2, false), {4})));
  output(peak(int8_layer("exact", bytes, 1)));
  output(peak(int8_layer("too", bytes, 0.5F)));
  EXPECT_EQ(convolutions(), "a|b finer exact|too");
}

TEST_F(Merging, KeepsTheResultsOfRandomBlocksWhetherOrNotItPays) {
  const Graph start = graph();
  size_t merged = 0;
  for (int64_t round = 0; round < random_graph_count(100) && !HasFailure(); ++round) {
    std::mt19937 random(round);
    graph() = start;
    const bool is_int8 = round % 2 == 0;
    const ValueId from = is_int8 ? rounded(x, {1}) : x;
    const auto maybe_rounded = [&](ValueId id) {
      return is_int8 && random() % 2 == 0 ? rounded(id, {2}) : id;
    };
    ValueIds tensors = {add(Unary{{UnaryFunction::kNeg}}, {x})};
    for (const char* name : {"a", "b", "c", "d"})
      tensors.push_back(maybe_rounded(is_int8 ? int8_layer(name, from, 1) : layer(name, from, 8)));
    for (int concats = 0; concats < 2; ++concats) {
      ValueIds parts(2 + random() % 2);
      for (ValueId& part : parts) part = tensors[random() % tensors.size()];
      tensors.push_back(maybe_rounded(add(Concat{}, parts)));
    }
    for (const ValueId id : tensors) {
      if (id == tensors.back() || random() % 2 == 0) output(random() % 4 == 0 ? id : peak(id));
    }
    infer_shapes(graph(), input_shapes());
    SCOPED_TRACE(to_string(graph()));
    BatchedGraph lowered = lower_for_batches(graph(), input_shapes(), true);
    merged += merge_siblings(lowered, find_siblings(lowered)).size();
    const std::unique_ptr<Backend> backend = create_chaining_backend(round);
    expect_exact_results(*backend, make_plan(lowered, *backend), graph());
  }
  EXPECT_GT(merged, 50);
}

}  // namespace
}  // namespace kiln::test
