// Layers that are made a band of lines at a time, alone and in chains.
#include "backends/cpu/backend.h"
#include "backends/cpu/instruction_set_cap.h"
#include "backends/cpu/simd/microkernels.h"
#include "backends/harness.h"
#include "engine/planner.h"
#include "graph/evaluate.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"

namespace kiln::test {
namespace {

using enum UnaryFunction;

const Activation kRelu6 = {kClip, 0, 6};

Window square(int64_t stride, int64_t before, int64_t after) {
  return {.strides = {stride, stride}, .pads = {before, before, after, after}};
}

/// A tensor that is being built, and its channels.
struct Image {
  GraphWriter& g;
  ValueId value;
  int64_t channels;

  Image conv(int64_t filters, int64_t side, const Window& window, Activation activation = {}) const {
    return {g, g.conv(Conv{window, 1, {activation}}, value, {filters, channels, side, side}), filters};
  }
  Image pointwise(int64_t filters, Activation activation = {}, std::optional<ValueId> skip = {}) const {
    return {g, g.conv(Conv{.epilogue = {activation}}, value, {filters, channels, 1, 1}, skip), filters};
  }
  Image depthwise(int64_t side, const Window& window, Activation activation = {},
                  std::optional<ValueId> skip = {}) const {
    return {g, g.conv(Conv{window, channels, {activation}}, value, {channels, 1, side, side}, skip),
            channels};
  }
  Image then(const Op& op) const { return {g, g.add(op, {value}), channels}; }
  void output() const { g.output(value); }
};

Image input(GraphWriter& g, const Shape& shape) { return {g, g.input(shape), shape[1]}; }

class Pipelines : public ::testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (cpu::select_microkernels().name != GetParam().name)
      GTEST_SKIP() << "this processor has no " << GetParam().name << " kernels";
  }

  static bool matches_with(const GraphWriter& g, const std::string& tactic) {
    return expect_tactics_match_reference(*cpu::create_backend(), g, false).contains(tactic);
  }

 private:
  InstructionSetCap cap_{GetParam().key};
};

// The widths reach each size of tile, with and without overlap. The channels are less than a vector, and more
// than a whole number of them.
constexpr std::pair<int64_t, int64_t> kWidthsAndChannels[] = {{3, 17},  {4, 3},   {7, 16},  {8, 19}, {10, 1},
                                                              {14, 18}, {20, 16}, {22, 17}, {31, 20}};

TEST_P(Pipelines, FilterEachChannel) {
  GraphWriter g;
  for (const auto& [width, channels] : kWidthsAndChannels) {
    const Image x = input(g, {2, channels, 5, width});
    x.depthwise(3, square(1, 1, 1), {kHardSwish}, x.value).output();
    x.depthwise(3, square(1, 3, 2), {kSilu}).output();
    x.depthwise(3, square(2, 0, 1), {kRelu}).output();
    x.depthwise(3, square(2, 1, 1), kRelu6).output();
    x.depthwise(5, square(1, 2, 2), {kSilu}, x.value).output();
    x.depthwise(5, square(2, 2, 2)).output();
    x.depthwise(7, square(1, 3, 3)).output();
    x.depthwise(3, {{1, 1}, {2, 1}, {2, 1, 2, 1}}).output();
  }
  EXPECT_TRUE(matches_with(g, "conv_depthwise"));
}

TEST_P(Pipelines, PoolAndResize) {
  GraphWriter g;
  for (const auto& [width, channels] : kWidthsAndChannels) {
    const Image x = input(g, {2, channels, 5, width});
    x.then(Pool{PoolKind::kMax, {2, 2}, square(2, 0, 0), true}).output();
    x.then(Pool{PoolKind::kMax, {3, 3}, square(2, 1, 1)}).output();
    for (const int64_t side : {3, 5, 13})
      x.then(Pool{PoolKind::kMax, {side, side}, square(1, side / 2, side / 2)}).output();
    x.then(Pool{PoolKind::kAverage, {3, 3}, square(1, 1, 1)}).output();
    x.then(Pool{PoolKind::kAverage, {3, 2}, square(2, 1, 0), true, true}).output();
    for (const ResizeMode mode : {ResizeMode::kNearest, ResizeMode::kLinear, ResizeMode::kCubic})
      x.then(Resize{.scales = {1, 1, 1.5, 2}, .mode = mode}).output();
  }
  // Pixels with many channels have a loop of their own.
  const Image wide = input(g, {2, 133, 6, 7});
  wide.then(Pool{PoolKind::kMax, {5, 5}, square(1, 2, 2)}).output();
  wide.then(Pool{PoolKind::kMax, {2, 3}, {{2, 1}, {1, 2}, {0, 2, 1, 1}}, true}).output();
  const Image tall = input(g, {2, 16, 20, 9});
  tall.then(Pool{PoolKind::kMax, {19, 3}, {.pads = {1, 1, 1, 1}}}).output();
  EXPECT_TRUE(matches_with(g, "pool"));
}

TEST_P(Pipelines, TakeFirstLayersInAnyLayout) {
  GraphWriter g;
  for (const auto& [channels, filters] : {std::pair(1, 16), {3, 5}, {3, 19}, {4, 8}}) {
    const Image interleaved = {g, g.add(Transpose{{0, 3, 1, 2}}, {g.input({2, 6, 25, channels})}), channels};
    for (const Image& x : {input(g, {2, channels, 6, 39}), interleaved}) {
      x.conv(filters, 3, square(1, 1, 1), {kLeakyRelu, 0.1F}).output();
      x.conv(filters, 3, square(2, 0, 1), {kHardSwish}).output();
      x.conv(filters, 3, square(2, 2, 2)).output();
      x.conv(filters, 5, square(1, 2, 2), {kSilu}).output();
      x.conv(filters, 5, square(2, 2, 1)).output();
    }
  }
  EXPECT_TRUE(matches_with(g, "conv_first"));
}

TEST_P(Pipelines, HandLinesOnThroughRings) {
  const std::function<Image(const Image&)> chains[] = {
      [](const Image& x) {
        return x.pointwise(64, kRelu6).depthwise(3, square(1, 1, 1), kRelu6).pointwise(6, {}, x.value);
      },
      [](const Image& x) {
        return x.pointwise(21, {kSilu}).depthwise(5, square(2, 1, 2), {kSilu}).pointwise(9);
      },
      [](const Image& x) {
        return x.pointwise(18).depthwise(3, {{1, 1}, {3, 2}, {3, 2, 3, 2}}).pointwise(4);
      },
      // Windows that skip lines, and some that are all padding.
      [](const Image& x) { return x.pointwise(40).depthwise(2, square(3, 7, 7)).pointwise(4); },
      [](const Image& x) {
        return x.then(Resize{.scales = {1, 1, 1.5, 1.5}, .mode = ResizeMode::kLinear})
            .pointwise(20)
            .then(Pool{PoolKind::kMax, {5, 5}, square(1, 2, 2)});
      }};
  for (const auto& chain : chains) {
    GraphWriter g;
    // Of many bands, so that the rings wrap.
    chain(input(g, {2, 6, 29, 50})).output();
    EXPECT_TRUE(matches_with(g, "pipeline3")) << "chain " << &chain - chains;
  }
}

TEST_P(Pipelines, SliceTheChannelsOfSmallImages) {
  GraphWriter g;
  const Image x = input(g, {2, 12, 7, 8});
  const Image skip = input(g, {2, 131, 7, 8});
  x.pointwise(131, kRelu6, skip.value).depthwise(3, square(1, 1, 1), kRelu6, skip.value).output();
  input(g, {2, 4, 18, 17}).pointwise(620).depthwise(5, square(2, 2, 2), {kHardSwish}).output();
  EXPECT_TRUE(matches_with(g, "pipeline2"));
}

INSTANTIATE_TEST_SUITE_P(All, Pipelines,
                         ::testing::Values(InstructionSet{"avx512", "AVX-512"},
                                           InstructionSet{"avx2", "AVX2"}, InstructionSet{"sse4", "SSE4"},
                                           InstructionSet{"neon", "NEON"},
                                           InstructionSet{"baseline", "baseline"}),
                         [](const auto& info) { return info.param.key; });

/// The tactics that the cost model gives an inverted residual block, copies aside.
std::vector<std::string> plan_block(int64_t channels, int64_t side) {
  GraphWriter g;
  input(g, {1, channels, side, side})
      .pointwise(6 * channels, kRelu6)
      .depthwise(3, square(1, 1, 1), kRelu6)
      .pointwise(channels)
      .output();
  infer_shapes(g.graph(), g.input_shapes());
  std::vector<std::string> tactics;
  for (const Step& step :
       make_plan(lower_for_batches(g.graph(), g.input_shapes(), false), *cpu::create_backend()).steps) {
    if (step.op.as<Conv>() != nullptr) tactics.push_back(step.tactic);
  }
  return tactics;
}

TEST(PipelineCosts, ABlockIsOneStepUnlessItsImageIsTooSmallToDivide) {
  EXPECT_EQ(plan_block(24, 56), std::vector<std::string>({"pipeline3"}));
  EXPECT_EQ(plan_block(160, 7), std::vector<std::string>({"pipeline2", "conv_direct"}));
}

}  // namespace
}  // namespace kiln::test
