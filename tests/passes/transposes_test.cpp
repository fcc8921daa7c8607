// Each test writes a channels-last graph and says which nodes are left of it. The result is checked against
// that of the graph as written, also at a size that the pass has not seen.
#include "backends/harness.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "passes/passes.h"

namespace kiln::test {
namespace {

using enum BinaryFunction;

class Transposes : public ::testing::Test, protected GraphWriter {
 protected:
  ValueId to_nchw(ValueId from) { return add(Transpose{{0, 3, 1, 2}}, {from}); }
  ValueId to_nhwc(ValueId from) { return add(Transpose{{0, 2, 3, 1}}, {from}); }
  ValueId pointwise(ValueId from) { return to_nhwc(conv(Conv{}, to_nchw(from), {4, 4, 1, 1})); }
  ValueId relu(ValueId from) { return add(Unary{{UnaryFunction::kRelu}}, {from}); }

  /// The names of the operators that are left, when `outputs` are the outputs.
  std::string simplified(const ValueIds& outputs) {
    Graph written = graph();
    for (const ValueId id : outputs) written.add_output(id);
    written.remove_unused();
    infer_shapes(written, input_shapes());
    result = written;
    simplify(result);
    for (const Shape& shape : {input_shapes()[0], Shape{3, 7, 6, 4}}) {
      const std::vector<Tensor> inputs = {random_tensor(DataType::kFloat32, shape, 1)};
      const std::vector<Tensor> expected = evaluate(written, inputs);
      const std::vector<Tensor> actual = evaluate(result, inputs);
      for (size_t i = 0; i < outputs.size(); ++i)
        EXPECT_TRUE(is_close(actual[i], expected[i], 1e-5)) << to_string(result);
    }
    std::string names;
    for (const Node& node : result.nodes)
      names += fmt::format("{}{}", names.empty() ? "" : " ", node.op.name());
    return names;
  }

  /// What is left between the transposes of a convolution and of the one that would follow.
  std::string around(const Op& op) { return simplified({to_nchw(add(op, {pointwise(x)}))}); }

  // Equal sizes would let a wrong axis pass at this size, but not at the other.
  const ValueId x = input({1, 4, 4, 4});
  Graph result;
};

TEST_F(Transposes, BiasAndScaleReachTheirConvolution) {
  const ValueId biased = add(Binary{kAdd}, {pointwise(x), random({4})});
  const ValueId scaled = add(Binary{kMul}, {random({1, 1, 4}), biased});
  EXPECT_EQ(simplified({pointwise(relu(scaled))}), "Transpose Conv Unary Conv Transpose");
}

TEST_F(Transposes, SkipsFuseEvenFromTheInput) {
  const ValueId first = relu(add(Binary{kAdd}, {pointwise(x), x}));
  simplified({relu(add(Binary{kAdd}, {first, pointwise(first)}))});
  const Graph lowered = lower(result, input_shapes(), false);
  std::vector<std::string> labels;
  for (const Node& node : lowered.nodes) {
    if (node.op.as<Transpose>() == nullptr) labels.push_back(node.op.label(lowered.types_of(node.inputs)));
  }
  EXPECT_EQ(labels, std::vector<std::string>(2, "Conv 1x1 + skip + Relu"));
}

TEST_F(Transposes, PassOperatorsThatNameTheirAxes) {
  EXPECT_EQ(around(Slice{{0, 1}, {9, 3}}), "Transpose Conv Slice");
  EXPECT_EQ(around(Slice{{1, -1}, {3, 0}, {-1, 2}, {1, -2}}), "Transpose Conv Slice");
  EXPECT_EQ(around(Pad{{0, 1, 2, 0, 0, 0, 1, 2}, PadMode::kReflect}), "Transpose Conv Pad");
  EXPECT_EQ(around(Pad{.pads = {1, 2}, .axes = {-2}}), "Transpose Conv Pad");
  EXPECT_EQ(around(Resize{.scales = {1, 2, 3, 1}, .mode = ResizeMode::kLinear}), "Transpose Conv Resize");
  EXPECT_EQ(around(Resize{.sizes = {5, 9}, .axes = {1, 2}}), "Transpose Conv Resize");
  EXPECT_EQ(around(Reduce{.axes = {1, -2}}), "Transpose Conv Reduce");
  EXPECT_EQ(around(Reduce{.first_default_axis = 2}), "Transpose Conv Reduce");
  EXPECT_EQ(around(Softmax{1}), "Transpose Conv Softmax");
  EXPECT_EQ(around(Softmax{.axis = 3, .flatten = true}), "Transpose Conv Softmax");
}

TEST_F(Transposes, StayBeforeOperatorsThatDependOnTheOrder) {
  EXPECT_EQ(around(Softmax{.axis = 2, .flatten = true}), "Transpose Conv Transpose Softmax Transpose");
  EXPECT_EQ(simplified({add(Flatten{}, {relu(pointwise(x))})}), "Transpose Conv Unary Transpose Flatten");
}

TEST_F(Transposes, ShrinkWithTheAxesThatAReductionDrops) {
  const auto without = [&](const Ints& axes) {
    return simplified({add(Reduce{.axes = axes, .keepdims = false}, {pointwise(x)})});
  };
  EXPECT_EQ(without({1, 2}), "Transpose Conv Reduce");
  EXPECT_EQ(without({3}), "Transpose Conv Reduce");
  EXPECT_EQ(without({0, 1, 2, 3}), "Transpose Conv Reduce");
  EXPECT_EQ(without({0}), "Transpose Conv Reduce Transpose");
  EXPECT_EQ(without({1}), "Transpose Conv Reduce Transpose");
}

TEST_F(Transposes, PassSplitAndConcat) {
  const ValueId whole = pointwise(x);
  const ValueIds parts = {graph().add_value("left"), graph().add_value("right")};
  graph().nodes.push_back({"split", Split{3, {1, 3}}, {whole}, parts});
  const ValueId joined = graph().add_node("join", Concat{-1}, {parts[1], parts[0]});
  const ValueId planar = graph().add_node("planar", Transpose{{0, 3, 1, 2}}, {joined});
  EXPECT_EQ(simplified({planar}), "Transpose Conv Split Concat");
}

TEST_F(Transposes, PassAResizeToComputedSizes) {
  const ValueId sizes = add(ShapeOf{}, {x});
  const ValueId halved = pointwise(add(Slice{{0}, {99}, {1}, {2}}, {x}));
  const ValueId resized = graph().add_node("resize", Resize{}, {halved}, {{"sizes", sizes}});
  const ValueId planar = graph().add_node("planar", Transpose{{0, 3, 1, 2}}, {resized});
  EXPECT_EQ(simplified({planar}), "Shape Slice Transpose Conv Resize");
}

TEST_F(Transposes, PaddingOfTheInputReachesItsConvolution) {
  EXPECT_EQ(simplified({pointwise(add(Pad{{0, 1, 2, 0, 0, 3, 0, 0}}, {x}))}), "Transpose Conv Transpose");
}

TEST_F(Transposes, InnerOutputsKeepTheirOrder) {
  const ValueId inner = relu(pointwise(x));
  EXPECT_EQ(simplified({inner, pointwise(inner)}), "Transpose Conv Unary Transpose Conv Transpose");
}

TEST_F(Transposes, AnyTwoMerge) {
  const ValueId swapped = add(Transpose{{1, 0, 3, 2}}, {x});
  EXPECT_EQ(simplified({add(Transpose{{2, 0, 1, 3}}, {swapped})}), "Transpose");
  EXPECT_EQ(simplified({add(Transpose{{1, 0, 3, 2}}, {swapped})}), "");
}

TEST_F(Transposes, LeaveASkipWithItsFullyConnectedLayer) {
  const ValueId tokens = pointwise(x);
  const ValueId sum = add(Binary{kAdd}, {tokens, add(Linear{}, {tokens, random({4, 4})})});
  EXPECT_EQ(simplified({sum}), "Transpose Conv Transpose Linear Binary");
}

}  // namespace
}  // namespace kiln::test
