// INT8 on the CPU is exact: every instruction set and tactic gives the sums of integer arithmetic.
#include <cstring>
#include <random>

#include "backends/cases.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/instruction_set_cap.h"
#include "backends/cpu/int8/dot/products.h"
#include "engine/planner.h"
#include "graph/evaluate.h"
#include "graph/ops/quantization.h"

namespace kiln::test {
namespace {

using cpu::int8::select_dot_products;

class Int8On : public ::testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (select_dot_products().name != GetParam().name)
      GTEST_SKIP() << "this processor has no " << GetParam().name << " kernels";
  }

 private:
  InstructionSetCap cap_{GetParam().key};
};

/// The first output of a graph with one input, by the tactic of its Conv.
std::map<std::string, std::vector<float>> results_by_tactic(GraphWriter& writer, const Tensor& input,
                                                            int threads = 2) {
  const std::unique_ptr<Backend> backend = cpu::create_backend();
  infer_shapes(writer.graph(), writer.input_shapes());
  const BatchedGraph lowered = lower_for_batches(writer.graph(), writer.input_shapes(), false);
  std::map<std::string, std::vector<float>> results;
  for (const OpenChoice& choice : list_choices(lowered, *backend)) {
    if (choice.step.op.as<Conv>() == nullptr) continue;
    for (const Offer& offer : choice.offers) {
      const Plan plan = make_plan(lowered, *backend, {{choice.step.name, offer.tactic}});
      std::vector<float>& result = results[offer.tactic];
      result.resize(product(plan.outputs[0].shape).at(plan.max_batch));
      const void* inputs[] = {input.data()};
      void* outputs[] = {result.data()};
      backend->load(plan, {})->create_executor(threads)->run(plan.max_batch, inputs, outputs);
    }
  }
  return results;
}

/// A padded 3x3 convolution whose scales are all 1, so that its results are its sums.
struct IntegerConv {
  static constexpr int64_t kSide = 7;
  static constexpr int64_t kFilters = 18;

  int64_t channels;
  int64_t groups = 1;
  int zero_point = 0;
  int8_t weight_zero_point = 0;
  bool follows_relu = false;

  /// Filters of one extreme, of the other, and of both at random or in a chequer.
  Tensor weights() const {
    Tensor result(DataType::kInt8, {kFilters, channels / groups, 3, 3});
    std::mt19937 random(1);
    const int64_t depth = channels / groups * 9;
    for (int64_t i = 0; i < kFilters * depth; ++i) {
      const bool is_low[] = {true, false, random() % 2 == 0, i % 9 % 2 == 0};
      result.values<int8_t>()[i] = is_low[i / depth % 4] ? INT8_MIN : INT8_MAX;
    }
    return result;
  }

  /// Samples of the same kinds. The last has the signs that Winograd's transform makes most of.
  Tensor input() const {
    Tensor result(DataType::kFloat32, {4, channels, kSide, kSide});
    std::mt19937 random(2);
    const int64_t size = channels * kSide * kSide;
    for (int64_t i = 0; i < 4 * size; ++i) {
      const bool is_low[] = {true, false, random() % 2 == 0,
                             (i % kSide / 2 + i / kSide % kSide / 2) % 2 == 0};
      const int low = follows_relu ? 0 : INT8_MIN - zero_point;
      result.values<float>()[i] = static_cast<float>(is_low[i / size] ? low : INT8_MAX - zero_point);
    }
    return result;
  }

  std::vector<float> sums() const {
    const Tensor x = input();
    const Tensor w = weights();
    const Geometry geometry = op().geometry(x.shape(), w.shape());
    const int64_t pixels = kSide * kSide;
    const int64_t depth = channels / groups;
    std::vector<float> result;
    for (int64_t i = 0; i < x.shape()[0] * kFilters * pixels; ++i) {
      const int64_t filter = i / pixels % kFilters;
      const int64_t first = i / pixels / kFilters * channels + filter / (kFilters / groups) * depth;
      const float* planes = &x.values<float>()[first * pixels];
      const int8_t* taps = &w.values<int8_t>()[filter * depth * 9];
      int64_t sum = 0;
      geometry.for_each_tap(i % pixels, [&](int64_t tap, int64_t pixel) {
        for (int64_t c = 0; c < depth; ++c)
          sum += static_cast<int64_t>(planes[c * pixels + pixel]) * (taps[c * 9 + tap] - weight_zero_point);
      });
      result.push_back(static_cast<float>(sum));
    }
    return result;
  }

  Conv op() const { return {{.pads = {1, 1, 1, 1}}, groups}; }

  GraphWriter graph(Quantization output = {}) const {
    GraphWriter g;
    ValueId x = g.input(input().shape());
    if (follows_relu) x = g.add(Unary{{UnaryFunction::kRelu}}, {x});
    const Tensor zero = make_tensor({}, std::vector{weight_zero_point});
    const ValueId w =
        g.add(Dequantize{0}, {g.constant(weights()), g.constant(floats({}, {1})), g.constant(zero)});
    const ValueId y = g.add(op(), {g.rounded(x, {1, zero_point}), w});
    g.output(output ? g.rounded(y, output) : y);
    return g;
  }

  /// Returns the tactics that took it.
  std::set<std::string> expect_exact() const {
    SCOPED_TRACE(fmt::format("{} channels, zero points {} and {}", channels, zero_point, weight_zero_point));
    GraphWriter writer = graph();
    const std::vector<float> expected = sums();
    std::set<std::string> tactics;
    for (const auto& [tactic, result] : results_by_tactic(writer, input())) {
      EXPECT_TRUE(result == expected) << tactic;
      tactics.insert(tactic);
    }
    return tactics;
  }
};

TEST_P(Int8On, ExtremeOperandsGiveExactSums) {
  std::set<std::string> tactics;
  for (const auto& [channels, groups] : {std::pair(3, 1), std::pair(37, 1), std::pair(18, 18)}) {
    for (const int zero_point : {-128, 0, 127}) {
      for (const int8_t weight_zero_point : {-128, 0, 99, 127})
        tactics.merge(IntegerConv{channels, groups, zero_point, weight_zero_point}.expect_exact());
    }
    for (const int zero_point : {-128, -1, 0, 5})
      tactics.merge(IntegerConv{channels, groups, zero_point, 0, /*follows_relu=*/true}.expect_exact());
  }
  EXPECT_EQ(tactics, (std::set<std::string>{"int8_conv_banded", "int8_conv_depthwise", "int8_conv_direct",
                                            "int8_winograd_2x2", "int8_winograd_2x2_lean",
                                            "int8_winograd_4x4", "int8_winograd_4x4_lean"}));
}

TEST_P(Int8On, WinogradIsExactUpToItsLimit) {
  // Its results have 26 bits, and 2^25 / (9 * 128 * 128) = 227.6.
  EXPECT_TRUE(IntegerConv{227}.expect_exact().contains("int8_winograd_4x4"));
  EXPECT_FALSE(IntegerConv{228}.expect_exact().contains("int8_winograd_4x4"));
}

TEST_P(Int8On, EveryTacticMatchesTheReference) {
  for (const Case& test_case : int8_cases()) {
    SCOPED_TRACE(test_case.name);
    GraphWriter writer;
    test_case.write(writer);
    EXPECT_FALSE(expect_tactics_match_reference(*cpu::create_backend(), writer, false).empty());
  }
}

TEST_P(Int8On, BitsAreThoseOfTheBaseline) {
  const Shape shape = {2, 70, 13, 21};
  for (const bool rounds : {false, true}) {
    GraphWriter g;
    const ValueId x = g.rounded(g.input(shape), {0.0071F, -9});
    const Conv op = {{.pads = {1, 1, 1, 1}}, 1, {{UnaryFunction::kLeakyRelu, 0.1F}, {UnaryFunction::kRelu}}};
    const ValueId y = g.int8_conv(op, x, {70, 70, 3, 3}, x);
    g.output(rounds ? g.rounded(y, {0.0217F, -100}) : y);
    const Tensor input = random_tensor(DataType::kFloat32, shape, 1);
    const auto results = results_by_tactic(g, input);
    const InstructionSetCap cap("baseline");
    const std::vector<float> expected = results_by_tactic(g, input).at("int8_conv_direct");
    for (const auto& [tactic, result] : results) EXPECT_TRUE(result == expected) << tactic;
  }
}

/// A layer that crosses some edge of the kernels' blocks.
struct BlockedLayer {
  const char* name;
  Shape input;
  Shape weights;
  Conv op;
  /// The input is the skip too.
  bool is_residual = false;
  bool follows_relu = false;
  bool has_symmetric_weights = true;

  GraphWriter graph() const {
    GraphWriter g;
    ValueId x = g.input(input);
    if (follows_relu) x = g.add(Unary{{UnaryFunction::kRelu}}, {x});
    x = g.rounded(x, {0x1p-7F});
    const std::optional<ValueId> skip = is_residual ? std::optional(x) : std::nullopt;
    g.output(g.rounded(g.int8_conv(op, x, weights, skip, has_symmetric_weights), {0.0217F, 3}));
    return g;
  }
};

std::vector<BlockedLayer> blocked_layers() {
  using enum UnaryFunction;
  const Window same = {.pads = {1, 1, 1, 1}};
  const Window halving = {.strides = {2, 2}, .pads = {1, 1, 1, 1}};
  const Epilogue leaky = {{kLeakyRelu, 0.1F}};
  return {
      {"read in place", {2, 88, 13, 11}, {88, 88, 1, 1}, {.epilogue = {{}, {kRelu}}}, true, true},
      {"groups read in place", {1, 24, 23, 25}, {42, 8, 1, 1}, {{}, 3}, false, true},
      {"filters beyond the cache", {1, 1000, 2, 3}, {800, 1000, 1, 1}},
      {"narrower than a vector", {1, 3, 37, 35}, {3, 3, 3, 3}, {same, 1, leaky}, true},
      {"activation in stages", {1, 20, 9, 9}, {20, 20, 3, 3}, {same, 1, {{kHardSwish}, {kRelu}}}, true},
      {"banded groups", {2, 20, 11, 9}, {140, 10, 3, 3}, {halving, 2, leaky}},
      {"Winograd strips", {1, 5, 30, 34}, {70, 5, 3, 3}, {same}, false, false, false},
      {"depthwise slices", {1, 330, 19, 35}, {330, 1, 3, 3}, {same, 330, leaky}, true, true},
      {"depthwise, stride 2", {2, 24, 37, 90}, {24, 1, 3, 3}, {halving, 24}, false, true},
      {"depthwise 7x7", {1, 9, 19, 8}, {9, 1, 7, 7}, {{.pads = {3, 3, 3, 3}}, 9}, false, true},
      {"depthwise, even", {1, 9, 21, 8}, {9, 1, 4, 2}, {{.strides = {3, 1}, .pads = {5, 0, 1, 3}}, 9}},
      {"depthwise, dilated",
       {1, 9, 13, 8},
       {9, 1, 5, 3},
       {{.dilations = {2, 2}, .pads = {4, 2, 4, 2}}, 9},
       false,
       true},
  };
}

TEST_P(Int8On, BitsDependNeitherOnTacticNorOnThreads) {
  for (const BlockedLayer& layer : blocked_layers()) {
    SCOPED_TRACE(layer.name);
    GraphWriter writer = layer.graph();
    expect_tactics_match_reference(*cpu::create_backend(), writer, false);
    const Tensor input = random_tensor(DataType::kFloat32, layer.input, 1);
    const std::vector<float> expected = results_by_tactic(writer, input, 1).at("int8_conv_direct");
    for (const auto& [tactic, result] : results_by_tactic(writer, input, 16))
      EXPECT_TRUE(result == expected) << tactic;
  }
}

TEST_P(Int8On, ResultsBeyond32BitsSaturate) {
  // The sums are 10^12 steps and more.
  const IntegerConv layer = {5};
  GraphWriter writer = layer.graph(Quantization{0x1p-40F});
  std::vector<float> expected = layer.sums();
  for (float& sum : expected) sum = std::clamp(sum, INT8_MIN * 0x1p-40F, INT8_MAX * 0x1p-40F);
  for (const auto& [tactic, result] : results_by_tactic(writer, layer.input()))
    EXPECT_TRUE(result == expected) << tactic;
}

TEST_P(Int8On, QuantizingRoundsTiesToEvenAndSaturates) {
  // 3 is a scale whose inverse is inexact, and the zero point is odd.
  const std::vector<float> x = {1.5F,   4.5F,  7.5F,   -1.5F,     -4.5F,  364.5F,
                                367.5F, 1e30F, -1e30F, -INFINITY, -403.5F};
  const std::vector<float> expected = {0, 6, 6, 0, -6, 366, 366, 366, -399, -399, -399};
  GraphWriter g;
  g.output(g.rounded(g.input({1, std::ssize(x)}), {3, 5}));
  infer_shapes(g.graph(), g.input_shapes());
  const std::unique_ptr<Backend> backend = cpu::create_backend();
  const Plan plan = make_plan(lower_for_batches(g.graph(), g.input_shapes(), false), *backend);
  std::vector<float> y(x.size());
  const void* inputs[] = {x.data()};
  void* outputs[] = {y.data()};
  backend->load(plan, {})->create_executor(1)->run(1, inputs, outputs);
  EXPECT_EQ(y, expected);
}

INSTANTIATE_TEST_SUITE_P(
    All, Int8On,
    ::testing::Values(InstructionSet{"avx512vnni", "AVX-512 VNNI"}, InstructionSet{"avx512", "AVX-512"},
                      InstructionSet{"avxvnni", "AVX-VNNI"}, InstructionSet{"avx2", "AVX2"},
                      InstructionSet{"sse4", "SSE4"}, InstructionSet{"neondot", "NEON with SDOT"},
                      InstructionSet{"neon", "NEON"}, InstructionSet{"baseline", "baseline"}),
    [](const auto& info) { return info.param.key; });

TEST(Int8Sums, LayerThatCouldOverflowRunsInFloats) {
  // 2^31 / (9 * 255 * 255) = 3669.5
  IntegerConv layer = {3669, 1, -128, -128};
  EXPECT_TRUE(layer.expect_exact().contains("int8_conv_direct"));
  ++layer.channels;
  GraphWriter writer = layer.graph();
  EXPECT_TRUE(
      expect_tactics_match_reference(*cpu::create_backend(), writer, false, false).contains("conv_direct"));
}

}  // namespace
}  // namespace kiln::test
