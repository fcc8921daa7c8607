// Where a calibrated graph is rounded, and what that leaves for a plan to store and to copy.
#include "quant/placement/placement.h"

#include "engine/int8_storage.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "passes/passes.h"
#include "quant/difference.h"
#include "quant/placement/weight_rounding.h"
#include "small_network.h"
#include "support/support.h"

namespace kiln::test {
namespace {

using Names = std::vector<std::string>;

/// A placed network as the planner sees it.
struct Stored {
  Graph graph;
  std::vector<Int8Storage> storage;

  explicit Stored(const SmallNetwork& net)
      : graph(lower(net.graph, net.shapes, true)), storage(store_in_int8(graph)) {}

  /// 0 for a tensor in floating point.
  float scale(const std::string& name) const {
    const auto value = std::ranges::find(graph.values, name, &Value::name);
    return storage.at(value - graph.values.begin()).quantization.scale;
  }

  template <class T>
  Names steps() const {
    Names names;
    for (const Node& node : graph.nodes) {
      if (node.op.as<T>() != nullptr) names.push_back(node.name);
    }
    return names;
  }
};

/// Also checks that the network still computes nearly the same.
Placement place(SmallNetwork& net, const std::set<size_t>& pinned = {}) {
  const std::vector inputs = {random_tensor(DataType::kFloat32, net.shapes[0], 1)};
  const std::vector<Tensor> exact = evaluate(net.graph, inputs);
  Placement placement = place_int8(net.graph, net.calibration, pinned);
  verify(net.graph);
  const std::vector<Tensor> rounded = evaluate(net.graph, inputs);
  // Each rounding errs by a step / sqrt(12), which is 2% to 7% of these numbers.
  for (size_t i = 0; i < exact.size(); ++i) EXPECT_LT(difference(rounded[i], exact[i]).overall, 0.15);
  return placement;
}

SmallNetwork chain() {
  SmallNetwork net;
  net.finish({net.conv("c", net.relu("b/relu", net.conv("b", net.relu("a/relu", net.conv("a", net.x)), 3)))});
  return net;
}

SmallNetwork residual_blocks() {
  SmallNetwork net;
  const ValueId first =
      net.relu("first", net.sum("add1", net.conv("shortcut", net.x), net.conv("wide", net.x, 3)));
  const ValueId inner = net.relu("inner/relu", net.conv("inner", first));
  net.finish({net.conv("head", net.sum("second", net.relu("outer/relu", net.conv("outer", inner)), first))});
  return net;
}

TEST(Placement, RoundsBetweenLayersAndLeavesTheOutputExact) {
  SmallNetwork net = chain();
  net.calibration.scales["b/relu"] = 0.02F;
  const Placement placement = place(net);
  EXPECT_EQ(placement.int8_layers, (Names{"a", "b", "c"}));
  EXPECT_EQ(placement.int8_share, 1);
  const Stored stored(net);
  EXPECT_EQ(stored.steps<Cast>(), Names{"x/quantize"});
  EXPECT_EQ(stored.steps<Unary>(), Names{});
  EXPECT_EQ(stored.scale("b/relu"), 0.02F);
  EXPECT_EQ(stored.scale("c"), 0);
}

TEST(Placement, LeavesLayersWithoutAUsableScaleInFloatingPoint) {
  for (const float scale : {0.0F, -1.0F, 1e-42F, std::numeric_limits<float>::infinity()}) {
    SmallNetwork net = chain();
    net.calibration.scales["a/relu"] = scale;
    const Placement placement = place(net);
    EXPECT_EQ(placement.unscaled_layers, Names{"b"});
    EXPECT_DOUBLE_EQ(placement.int8_share, 2.0 / (1 + 9 + 1));
    EXPECT_EQ(Stored(net).scale("a/relu"), 0);
  }
}

TEST(Placement, KeepsChosenLayersAndThoseWhoseActivationIsPinned) {
  SmallNetwork net = chain();
  net.calibration.float_layers = {"c"};
  const Placement placement = place(net, {1});
  EXPECT_EQ(placement.kept_layers, (Names{"a", "c"}));
  EXPECT_EQ(placement.int8_layers, Names{"b"});
  EXPECT_EQ(Stored(net).steps<Cast>(), Names{});
}

TEST(Placement, FindsAScaleUnderAMergedNameAndBeforeAMove) {
  SmallNetwork net;
  const ValueId a = net.conv("a", net.x);
  net.finish({net.conv("b", net.add("turned", Transpose{{0, 1, 3, 2}}, {a}))});
  net.graph.values[a].source_names = {"dropout"};
  net.calibration.scales = {{"dropout", 0.025F}};
  EXPECT_EQ(place(net).int8_layers, Names{"b"});
  EXPECT_EQ(Stored(net).scale("a"), 0.025F);
}

TEST(Placement, KeepsSkipsFusedAndInInt8) {
  for (const bool has_fp16 : {false, true}) {
    SmallNetwork net = residual_blocks();
    place(net);
    if (has_fp16) assign_fp16(net.graph);
    const Stored stored(net);
    EXPECT_EQ(stored.steps<Cast>(), Names{"x/quantize"});
    EXPECT_EQ(stored.steps<Binary>(), Names{});
    for (const char* name : {"shortcut", "first", "second"})
      EXPECT_EQ(stored.scale(name), SmallNetwork::kScale) << name;
  }
}

TEST(Placement, GivesAFloatLayerItsSkipExactly) {
  SmallNetwork net = residual_blocks();
  net.calibration.float_layers = {"outer"};
  place(net);
  const Stored stored(net);
  EXPECT_EQ(stored.scale("first"), 0);
  EXPECT_EQ(stored.steps<Cast>(), (Names{"x/quantize", "first/quantize"}));
  EXPECT_EQ(stored.steps<Binary>(), Names{});
}

TEST(Placement, GivesAnOutputItsTensorExactly) {
  SmallNetwork net;
  const ValueId features = net.conv("features", net.x);
  net.finish({features, net.conv("head", features)});
  place(net);
  const Stored stored(net);
  EXPECT_EQ(stored.scale("features"), 0);
  EXPECT_EQ(stored.scale("features/int8"), SmallNetwork::kScale);
}

TEST(Placement, SharesTheLargestScaleAmongAllThatIsConcatenated) {
  SmallNetwork net;
  const ValueId whole = net.add("whole", Concat{}, {net.conv("a", net.x), net.conv("b", net.x)});
  const ValueIds halves = {net.graph.add_value("left"), net.graph.add_value("right")};
  net.graph.nodes.push_back({"split", Split{.axis = 1, .num_outputs = 2}, {whole}, halves});
  const ValueId pooled = net.add("pooled", Pool{.kernel_shape = {2, 2}, .window = {{2, 2}}}, {halves[0]});
  const ValueId enlarged = net.add("enlarged", Resize{.scales = {1, 1, 2, 2}}, {pooled});
  const ValueId joined = net.add("joined", Concat{}, {enlarged, net.conv("c", halves[1])});
  net.finish({net.conv("head", joined, 1, 2 * SmallNetwork::kChannels)});
  net.calibration.scales["right"] = 0.04F;
  place(net);
  const Stored stored(net);
  EXPECT_EQ(stored.steps<Cast>(), Names{"x/quantize"});
  for (const char* name : {"a", "b", "left", "pooled", "enlarged", "c", "joined"})
    EXPECT_EQ(stored.scale(name), 0.04F) << name;
}

TEST(Placement, RequantisesAPartWhoseOtherReadersNeedAMuchFinerScale) {
  for (const float factor : {4.0F, 5.0F}) {
    SmallNetwork net;
    const ValueId a = net.conv("a", net.x);
    const ValueId joined = net.add("joined", Concat{}, {a, net.conv("b", net.x)});
    net.finish({net.conv("head", joined, 1, 2 * SmallNetwork::kChannels), net.conv("other", a)});
    const float coarse = net.calibration.scales["joined"] = factor * SmallNetwork::kScale;
    place(net);
    const Stored stored(net);
    EXPECT_EQ(stored.scale("a"), factor > 4 ? SmallNetwork::kScale : coarse);
    for (const char* name : {"b", "joined"}) EXPECT_EQ(stored.scale(name), coarse) << name;
  }
}

TEST(Placement, StaysInInt8ThroughAveragesAndLoneSums) {
  SmallNetwork net;
  const ValueId a = net.relu("a/relu", net.conv("a", net.x));
  const ValueId smooth = net.add("smooth", Pool{PoolKind::kAverage, {3, 3}, {{}, {}, {1, 1, 1, 1}}}, {a});
  const ValueId mean =
      net.add("mean", Reduce{.reduction = Reduction::kMean, .axes = {2, 3}}, {net.sum("sum", a, smooth)});
  const ValueId weights =
      net.graph.add_constant(random_tensor(DataType::kFloat32, {10, SmallNetwork::kChannels}, 2));
  net.finish({net.add("fc", Linear{}, {net.add("flat", Flatten{}, {mean}), weights})});
  EXPECT_EQ(place(net).int8_layers, (Names{"a", "fc"}));
  const Stored stored(net);
  EXPECT_EQ(stored.steps<Cast>(), Names{"x/quantize"});
  for (const char* name : {"a/relu", "smooth", "sum", "mean"}) EXPECT_GT(stored.scale(name), 0) << name;
}

TEST(Placement, LeavesTheExpectationOfADistributionInFloatingPoint) {
  SmallNetwork net;
  net.finish({net.conv("distance", net.add("bins", Softmax{1}, {net.conv("head", net.x)}))});
  EXPECT_EQ(place(net).kept_layers, Names{"distance"});
  EXPECT_EQ(Stored(net).scale("head"), 0);
}

TEST(Placement, LeavesATinyLastLayerAfterASigmoidOrExpInFloatingPoint) {
  for (const UnaryFunction function : {UnaryFunction::kSigmoid, UnaryFunction::kExp}) {
    SmallNetwork net;
    const ValueId unit = net.add("unit", Unary{{function}}, {net.conv("head", net.x)});
    const ValueId anchor = net.graph.add_constant(floats({1}, {40}));
    const ValueId pixels = net.add("pixels", Binary{BinaryFunction::kMul}, {unit, anchor});
    net.finish({net.conv("corners", net.add("turned", Transpose{{0, 1, 3, 2}}, {pixels}))});
    EXPECT_EQ(place(net).kept_layers, Names{"corners"});
  }
}

TEST(Placement, TakesNoGateAndNoRealLayerForBoxDecoding) {
  SmallNetwork net;
  const ValueId a = net.conv("a", net.x);
  const ValueId unit = net.add("unit", Unary{{UnaryFunction::kSigmoid}}, {a});
  net.finish({net.conv("after_gate", net.add("gated", Binary{BinaryFunction::kMul}, {a, unit})),
              net.conv("large", unit, 3), net.conv("last", net.conv("not_last", unit))});
  EXPECT_EQ(place(net).kept_layers, Names{});
}

TEST(Placement, QuantisesSharedWeightsOnceAndOnlyForInt8Layers) {
  SmallNetwork net;
  const ValueId a = net.conv("a", net.x);
  const ValueId weights = net.graph.nodes[0].inputs[Conv::kWeights];
  net.finish({net.add("c", Conv{}, {net.add("b", Conv{}, {a, weights}), weights})});
  net.calibration.float_layers = {"c"};
  place(net);
  EXPECT_EQ(
      std::ranges::count(net.graph.nodes, Dequantize::kName, [](const Node& node) { return node.op.name(); }),
      1);
  EXPECT_EQ(net.graph.values[net.graph.nodes.back().inputs[Conv::kWeights]].constant.size(), 16 * 16);
}

TEST(WeightRounding, TurnsTheWeightsNearestToHalfwayUntilTheErrorsCancel) {
  // To the nearest, the first half would be 1.05 steps too low, and the second 0.9 too high.
  const std::vector<float> weights = {127, 1.3F, 2.4F, 3.35F, -127, 4.7F, -5.35F, 6.75F};
  const auto steps = [&](const Shape& shape) {
    return to_vector<int32_t>(round_weights(floats(shape, weights))[0]);
  };
  const std::vector<int32_t> balanced_halves = {127, 1, 3, 3, -127, 5, -6, 7};
  EXPECT_EQ(steps({1, 2, 2, 2}), balanced_halves);
  EXPECT_EQ(steps({2, 4, 1, 1}), balanced_halves);
  EXPECT_EQ(steps({1, 8}), (std::vector<int32_t>{127, 1, 2, 3, -127, 5, -5, 7}));
}

}  // namespace
}  // namespace kiln::test
