// Each test runs on the CPU, on back ends that store FP16 as a GPU does, and on a GPU if there is one.
#include "quant/verify.h"

#include "backends/harness.h"
#include "builder/builder.h"
#include "engine/demanding_backend.h"
#include "engine/random_graph.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/gathering.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/ordering.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"

namespace kiln::test {
namespace {

/// In steps: enough to round one element in fifty the other way.
constexpr float kLinkError = 0.02F;

Step& part_called(Plan& plan, const std::string& name) {
  for (Step& step : plan.steps) {
    const auto part = std::ranges::find(step.parts, name, &Step::name);
    if (part != step.parts.end()) return *part;
  }
  return *std::ranges::find(plan.steps, name, &Step::name);
}

class Verify : public ::testing::TestWithParam<std::string>, protected GraphWriter {
 protected:
  void SetUp() override {
    options.device = GetParam() == "Cuda" ? "cuda" : "cpu";
    const std::string reason = obstacle([&] { device = find_build_device(options.device); });
    if (!reason.empty()) GTEST_SKIP() << reason;
    backend = create_backend(device);
    if (GetParam() == "Cpu" || GetParam() == "Cuda") return;
    device.target.gpu.emplace();
    simulate(0);
  }

  void simulate(uint64_t seed) {
    if (GetParam() == "Simulated") backend = create_demanding_backend(seed);
    if (GetParam() == "Chained") backend = create_chaining_backend(seed, {.link_error = kLinkError});
  }

  bool stores_fp16() const { return backend->stores_fp16(); }

  ValueId layer(const std::string& name, const Op& op, const ValueIds& inputs) {
    return graph().add_node(name, op, inputs);
  }
  ValueId pointwise(const std::string& name, ValueId x, float scale = 0.5F) {
    return layer(name, Conv{}, {x, random({8, 8, 1, 1}, scale), random({8}, 0.1F)});
  }
  ValueId relu(const std::string& name, ValueId x) { return layer(name, Unary{{UnaryFunction::kRelu}}, {x}); }
  /// No chain goes through it.
  ValueId flipped(ValueId x) { return add(Transpose{{0, 1, 3, 2}}, {x}); }

  void write_three_layers() {
    const ValueId middle = relu("relu", pointwise("middle", pointwise("first", input({2, 8, 6, 5}))));
    output(pointwise("last", flipped(middle)));
  }

  /// 'loud' reaches millions, and 'quiet' scales that back.
  void write_overflow() {
    const ValueId loud =
        relu("loud_relu", pointwise("loud", pointwise("first", input({1, 8, 6, 5}), 100), 2e4F));
    output(pointwise("last", pointwise("quiet", flipped(loud), 1e-4F)));
  }

  /// `sabotage` changes the plan that is loaded, but not the one that is believed to be.
  Verification verify(std::optional<OriginalModel> model = {},
                      const std::function<void(Plan&)>& sabotage = {}) {
    const Engine engine = build_engine(ImportedModel{graph()}, options);
    const EngineContents& contents = state_of(engine)->contents();
    LoadedNetwork network = {
        device, std::make_shared<PlannedNetwork>(contents.graph, contents.input_shapes, *backend)};
    Plan loaded = network.planned->plan;
    for (const Step& step : loaded.steps) {
      if (!step.parts.empty()) chains.insert(step.name);
    }
    if (sabotage) sabotage(loaded);
    network.program = backend->load(loaded, backend->compile(loaded, {}));
    Verification result = verify_network(*state_of(engine), network, std::move(model), {});
    network.program.reset();
    return result;
  }

  static LayerCheck check_of(const Verification& result, const std::string& name) {
    return result.layers.at(std::ranges::find(result.layers, name, &LayerCheck::name) -
                            result.layers.begin());
  }
  static Finding finding_of(const Verification& result) {
    return result.finding.value_or(Finding{Verdict::kOk});
  }

  BuildOptions options;
  Device device;
  std::unique_ptr<Backend> backend;
  /// The names of those that were verified.
  std::set<std::string> chains;
};

TEST_P(Verify, PassesARightEngineWithErrorsOfItsPrecision) {
  write_three_layers();
  EXPECT_LT(verify(OriginalModel{graph()}).outputs[0].error.value_or(1), 1e-5);
  options.precision = Precision::kFp16;
  const Verification result = verify(OriginalModel{graph()});
  EXPECT_EQ(finding_of(result).message, "");
  // Rounding to eleven bits leaves about 2^-12.
  EXPECT_GT(check_of(result, "middle").own_error, 0x1p-15);
  EXPECT_LT(check_of(result, "middle").own_error, 0x1p-9);
}

TEST_P(Verify, BlamesAWrongKernelAndNotTheLayersAfterIt) {
  write_three_layers();
  const auto forget_activation = [](Plan& plan) { part_called(plan, "middle").op = Conv{}; };
  for (const bool with_model : {false, true}) {
    const Verification result =
        verify(with_model ? std::optional(OriginalModel{graph()}) : std::nullopt, forget_activation);
    EXPECT_EQ(finding_of(result).verdict, Verdict::kDiverges);
    EXPECT_EQ(finding_of(result).layer, "middle");
    EXPECT_NE(finding_of(result).message.find("tactic " + check_of(result, "middle").tactic),
              std::string::npos);
    EXPECT_EQ(check_of(result, "last").verdict, Verdict::kOk);
    EXPECT_GT(check_of(result, "last").total_error, 0.1);
  }
}

TEST_P(Verify, FindsTheFullyConnectedLayerWhoseWeightsDiffer) {
  const ValueId weights = random({8, 8});
  const ValueId hidden =
      layer("hidden", Linear{}, {layer("first", Linear{}, {input({1, 8}), random({8, 8})}), weights});
  output(layer("last", Linear{}, {hidden, random({4, 8})}));
  Graph other = graph();
  other.values[weights].constant = random_tensor(DataType::kFloat32, {8, 8}, 99);
  const Verification result = verify(OriginalModel{other, true});
  EXPECT_EQ(finding_of(result).layer, "hidden");
  EXPECT_TRUE(finding_of(result).fix.empty());
  EXPECT_EQ(check_of(result, "last").verdict, Verdict::kOk);
}

TEST_P(Verify, NamesAnOverflowAndAPinThatCuresIt) {
  write_overflow();
  options.precision = Precision::kFp16;
  const Verification result = verify();
  EXPECT_GT(check_of(result, "loud").largest, kMaxFloat16);
  EXPECT_EQ(result.finding.has_value(), stores_fp16());
  if (!stores_fp16()) return;
  EXPECT_EQ(finding_of(result).verdict, Verdict::kOverflows);
  EXPECT_EQ(finding_of(result).layer, "loud");
  EXPECT_EQ(check_of(result, "quiet").verdict, Verdict::kInherits);
  options.layer_precisions = finding_of(result).fix;
  EXPECT_EQ(finding_of(verify()).message, "");
}

TEST_P(Verify, APinOnAFusedActivationCuresItsConvolution) {
  write_overflow();
  options.precision = Precision::kFp16;
  options.layer_precisions = {{"loud_relu", Precision::kFp32}};
  const Verification result = verify(OriginalModel{graph()});
  EXPECT_EQ(finding_of(result).message, "");
  EXPECT_EQ(check_of(result, "loud").precision, "fp32");
  EXPECT_EQ(check_of(result, "first").precision, stores_fp16() ? "fp16" : "fp32");
}

TEST_P(Verify, ReportsErrorsThatALaterLayerMagnifies) {
  const ValueId x = input({1, 8, 6, 5});
  const ValueId offset = constant(floats({8}, std::vector<float>(8, 3000)));
  const ValueId raised = relu("relu", layer("raised", Conv{}, {x, random({8, 8, 1, 1}), offset}));
  const ValueId lowered =
      layer("lowered", Binary{BinaryFunction::kSub}, {raised, constant(floats({}, {3000}))});
  output(pointwise("last", lowered));
  options.precision = Precision::kFp16;
  const Finding finding = finding_of(verify());
  EXPECT_EQ(finding.verdict, stores_fp16() ? Verdict::kDrifts : Verdict::kOk);
  EXPECT_EQ(finding.layer, stores_fp16() ? "lowered" : "");
  options.layer_precisions = finding.fix;
  EXPECT_EQ(finding_of(verify()).message, "");
}

TEST_P(Verify, DoesNotMindARankingThatRoundingTurns) {
  const ValueId scores = layer("flat", Reshape{{1, -1}}, {pointwise("scores", input({1, 8, 24, 24}))});
  const ValueId best = layer("best", TopIndices{1, 2000}, {scores});
  output(layer("picked", GatherElements{1}, {random({1, 8 * 24 * 24}), best}));
  options.precision = Precision::kFp16;
  const Verification result = verify(OriginalModel{graph()});
  EXPECT_EQ(finding_of(result).message, "");
  EXPECT_EQ(check_of(result, "best").own_error, 0);
  EXPECT_FALSE(result.outputs[0].error);
}

TEST_P(Verify, MatchesTheTensorsOfAChannelsLastModelWhoseSidesAreAllEqual) {
  ValueId x = input({1, 8, 8, 8});
  for (const std::string name : {"a", "b"}) {
    x = pointwise(name, layer(name + "_in", Transpose{{0, 3, 1, 2}}, {x}));
    x = relu(name + "_relu", layer(name + "_out", Transpose{{0, 2, 3, 1}}, {x}));
  }
  output(x);
  for (const Verification& result : {verify(), verify(OriginalModel{graph()})}) {
    EXPECT_EQ(finding_of(result).message, "");
    EXPECT_LT(check_of(result, "a").total_error.value_or(1), 1e-5);
  }
}

TEST_P(Verify, FollowsInt8ThroughSkipsPoolingAndConcatenation) {
  const ValueId x = rounded(input({2, 16, 8, 8}), {0.004F, -128});
  const ValueId a = rounded(int8_conv(Conv{}, x, {16, 16, 1, 1}), {0.03F, 5});
  const ValueId sum = add(Binary{BinaryFunction::kAdd}, {int8_conv(Conv{}, a, {16, 16, 1, 1}), a});
  const ValueId b = rounded(relu("relu", sum), {0.02F});
  const ValueId exact = layer("tanh", Unary{{UnaryFunction::kTanh}}, {b});
  // Each part has another scale than the whole, so copies round them.
  const ValueId joined = rounded(layer("joined", Concat{1}, {a, b, exact}), {0.045F, -3});
  const ValueId pooled = layer("pooled", Pool{.kind = PoolKind::kMax, .kernel_shape = {2, 2}}, {joined});
  output(rounded(int8_conv(Conv{}, pooled, {16, 48, 1, 1}), {0.05F}));
  output(exact);
  for (const Verification& result : {verify(), verify(OriginalModel{graph()})}) {
    EXPECT_EQ(finding_of(result).message, "");
    for (const LayerCheck& check : result.layers) {
      if (chains.contains(check.name)) continue;  // Its links may be a step off.
      EXPECT_LT(check.own_steps.value_or(0), 0.6) << check.name;
    }
    EXPECT_GT(result.outputs[0].error, 0.002);
    EXPECT_LT(result.outputs[0].error, 0.1);
  }
}

TEST_P(Verify, BlamesAnInt8KernelThatIsAStepOff) {
  ValueId x = rounded(input({1, 16, 8, 8}), {0.008F});
  for (const std::string name : {"first", "middle", "last"}) {
    const ValueId result = int8_conv(Conv{}, x, {16, 16, 1, 1});
    graph().nodes.back().name = name;
    output(x = rounded(result, {0.03F}));
  }
  const Verification result = verify({}, [](Plan& plan) {
    const auto writes_middle = [](const Step& step) {
      return step.name.starts_with("middle") && step.outputs[0].quantization;
    };
    ++std::ranges::find_if(plan.steps, writes_middle)->outputs[0].quantization.zero_point;
  });
  EXPECT_EQ(finding_of(result).verdict, Verdict::kDiverges);
  EXPECT_TRUE(finding_of(result).layer.starts_with("middle"));
  EXPECT_EQ(std::ranges::count(result.layers, Verdict::kDiverges, &LayerCheck::verdict), 1);
}

void round_every_other_result(Graph& graph, int64_t turn) {
  constexpr Quantization kGrids[] = {{0.013F}, {0.05F, -128}, {0.21F, 5}};
  for (Node& node : std::exchange(graph.nodes, {})) {
    const ValueId result = node.outputs[0];
    Node& added = graph.nodes.emplace_back(std::move(node));
    if (!is_float(graph.values[result].type) || ++turn % 2 == 0) continue;
    const ValueId exact = added.outputs[0] = graph.add_value(added.name + "/exact");
    graph.nodes.push_back({added.name + "/rounded", FakeQuantize{kGrids[turn % 3]}, {exact}, {result}});
  }
}

TEST_P(Verify, PassesTangledGraphsWithRoundings) {
  options.max_batch = 2;
  for (int64_t seed = 0; seed < random_graph_count(GetParam() == "Cuda" ? 4 : 60) && !HasFailure(); ++seed) {
    const GraphWriter writer = random_graph(seed, 2);
    graph() = writer.graph();
    infer_shapes(graph(), writer.input_shapes());
    round_every_other_result(graph(), seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_string(graph())));
    simulate(seed);
    EXPECT_EQ(finding_of(verify()).message, "");
  }
}

INSTANTIATE_TEST_SUITE_P(On, Verify, ::testing::Values("Cpu", "Simulated", "Chained", "Cuda"),
                         [](const auto& info) { return info.param; });

class VerifyChain : public Verify {};

TEST_P(VerifyChain, NamesTheLinkThatOverflowsAndAPinThatCuresIt) {
  output(pointwise("quiet", pointwise("loud", pointwise("first", input({1, 8, 6, 5}), 100), 2e4F), 1e-4F));
  options.precision = Precision::kFp16;
  backend = create_chaining_backend(0, {[](const Step& chain) { return chain.parts.size() == 3 ? 1 : 9; }});
  const Finding finding = finding_of(verify());
  EXPECT_TRUE(chains.contains("quiet"));
  EXPECT_EQ(finding.verdict, Verdict::kOverflows);
  EXPECT_EQ(finding.layer, "loud");
  EXPECT_TRUE(finding.fix.contains("loud"));
  options.layer_precisions = finding.fix;
  EXPECT_EQ(finding_of(verify()).message, "");
}

TEST_P(VerifyChain, BlamesAWrongKernelByItsLastPartAndPinsEveryPart) {
  write_three_layers();
  options.precision = Precision::kFp16;
  const Finding finding = finding_of(verify(
      {}, [](Plan& plan) { part_called(plan, "first").op = Conv{.epilogue = {{UnaryFunction::kRelu}}}; }));
  EXPECT_EQ(finding.layer, "middle");
  EXPECT_EQ(finding.fix, (decltype(finding.fix){{"first", Precision::kFp32}, {"middle", Precision::kFp32}}));
}

TEST_P(VerifyChain, FindsThePartWhoseWeightsDiffer) {
  write_three_layers();
  Graph other = graph();
  other.values[other.nodes[0].inputs[Conv::kWeights]].constant =
      random_tensor(DataType::kFloat32, {8, 8, 1, 1}, 99);
  const Verification result = verify(OriginalModel{other, true});
  EXPECT_TRUE(chains.contains("middle"));
  EXPECT_EQ(finding_of(result).layer, "first");
  EXPECT_EQ(check_of(result, "middle").verdict, Verdict::kOk);
}

TEST_P(VerifyChain, ForgivesTiesInAnInt8LinkButNotAStep) {
  const ValueId x = rounded(input({1, 16, 16, 16}), {0.008F});
  const ValueId link = rounded(int8_conv(Conv{}, x, {16, 16, 1, 1}), {0.06F});
  output(rounded(int8_conv(Conv{}, x, {16, 16, 1, 1}, link), {0.03F}));
  const auto with_link_error = [&](float steps) {
    const auto only_convolutions = [](const Step& chain) {
      return chain.parts[0].op.as<Conv>() != nullptr ? 1 : 9;
    };
    backend = create_chaining_backend(0, {.estimated = only_convolutions, .link_error = steps});
    return verify();
  };
  const Verification right = with_link_error(kLinkError);
  EXPECT_EQ(finding_of(right).message, "");
  EXPECT_GT(std::ranges::max(right.layers, {}, &LayerCheck::own_steps).own_steps, 1.5);
  EXPECT_EQ(right.costly_layers.size(), 2);
  EXPECT_EQ(finding_of(with_link_error(1)).verdict, Verdict::kDiverges);
}

TEST_P(VerifyChain, PinsEveryLayerOfAMergedConvolution) {
  const ValueId x = pointwise("first", input({1, 8, 6, 5}), 100);
  const ValueId mild = pointwise("mild", x, 0.01F);
  output(pointwise("last",
                   layer("sum", Binary{}, {pointwise("quiet", pointwise("loud", x, 2e4F), 1e-4F), mild})));
  options.precision = Precision::kFp16;
  backend = create_chaining_backend(0, {[](const Step& /*chain*/) { return 9; }});
  const Finding finding = finding_of(verify());
  EXPECT_EQ(finding.layer, "mild");
  EXPECT_EQ(finding.verdict, Verdict::kOverflows);
  options.layer_precisions = finding.fix;
  EXPECT_EQ(finding_of(verify()).message, "");
}

INSTANTIATE_TEST_SUITE_P(On, VerifyChain, ::testing::Values("Chained"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kiln::test
