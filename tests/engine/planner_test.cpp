#include "engine/planner.h"

#include <random>

#include "engine/arena.h"
#include "engine/demanding_backend.h"
#include "engine/random_graph.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "passes/passes.h"

namespace kiln::test {
namespace {

Plan plan_in_fp16(const GraphWriter& writer, const Backend& backend) {
  Graph graph = writer.graph();
  infer_shapes(graph, writer.input_shapes());
  assign_fp16(graph);
  return make_plan(lower_for_batches(graph, writer.input_shapes(), true), backend);
}

/// Networks from and to FP16 channels-last tensors, so that any copy is the planner's own doing.
class Planner : public ::testing::Test, protected GraphWriter {
 protected:
  ValueId pointwise(ValueId from, int64_t inputs, int64_t outputs) {
    return conv(Conv{}, from, {outputs, inputs, 1, 1});
  }

  /// Ends the network with a convolution, checks its results, and gives its plan.
  Plan finish(ValueId last, int64_t channels) {
    output(add(Transpose{{0, 2, 3, 1}}, {pointwise(last, channels, 8)}), DataType::kFloat16);
    expect_tactics_match_reference(*backend, *this, true);
    return plan_in_fp16(*this, *backend);
  }

  static int64_t copies(const Plan& plan) {
    return std::ranges::count(plan.steps, Cast::kName, [](const Step& step) { return step.op.name(); });
  }

  const std::unique_ptr<Backend> backend = create_demanding_backend();
  const ValueId x = add(Transpose{{0, 3, 1, 2}}, {input({3, 4, 4, 8}, DataType::kFloat16)});
};

TEST_F(Planner, PartsAreWrittenStraightIntoNestedConcats) {
  const ValueId a = pointwise(x, 8, 16);
  const ValueId pooled = add(Pool{PoolKind::kMax, {3, 3}, {.pads = {1, 1, 1, 1}}}, {a});
  const ValueId small = add(Pool{PoolKind::kMax, {2, 2}, {.strides = {2, 2}}}, {x});
  const ValueId inner = add(Concat{}, {pooled, add(Resize{.scales = {1, 1, 2, 2}}, {small})});
  EXPECT_EQ(copies(finish(add(Concat{}, {a, inner, pointwise(a, 16, 5)}), 45)), 0);
}

TEST_F(Planner, ASplitThatIsJoinedAgainCopiesNothing) {
  const ValueId whole = pointwise(x, 8, 16);
  const ValueId front = add(Slice{{0}, {8}, {1}}, {whole});
  const ValueId back = add(Slice{{8}, {16}, {1}}, {whole});
  const ValueId residual = add(Binary{}, {back, pointwise(back, 8, 8)});
  const Plan plan = finish(add(Concat{}, {front, back, residual}), 24);
  EXPECT_EQ(plan.steps.size(), 3);
  EXPECT_EQ(copies(plan), 0);
}

TEST_F(Planner, AMisalignedPartIsCopied) {
  EXPECT_EQ(copies(finish(add(Concat{}, {pointwise(x, 8, 5), pointwise(x, 8, 8)}), 13)), 2);
}

TEST_F(Planner, ATensorInTwoPlacesIsCopiedOnce) {
  const ValueId a = pointwise(x, 8, 8);
  EXPECT_EQ(copies(finish(add(Concat{}, {a, a}), 16)), 1);
}

TEST_F(Planner, AReshapeOfPixelsIsAView) {
  EXPECT_EQ(copies(finish(add(Reshape{{0, 0, 2, 8}}, {pointwise(x, 8, 8)}), 8)), 0);
}

TEST_F(Planner, AChannelShuffleIsOneCopy) {
  const ValueId groups = add(Reshape{{0, 2, 8, 4, 4}}, {pointwise(x, 8, 16)});
  const ValueId shuffled = add(Reshape{{0, 16, 4, 4}}, {add(Transpose{{0, 2, 1, 3, 4}}, {groups})});
  EXPECT_EQ(copies(finish(shuffled, 16)), 1);
}

TEST_F(Planner, AChainNeedsRoomForTwoTensors) {
  ValueId last = x;
  for (int i = 0; i < 6; ++i) last = pointwise(last, 8, 8);
  EXPECT_EQ(finish(last, 8).arena_bytes, 2 * (3 * 4 * 4 * 8) * sizeof(Float16));
}

/// Rounds about half of the floating-point results, to one of three grids. Small whole numbers stay exact in
/// FP16.
void round_at_random(GraphWriter& writer, uint64_t seed) {
  constexpr Quantization kGrids[] = {{1}, {1, -120}, {2, 5}};
  std::mt19937 random(seed);
  Graph& graph = writer.graph();
  infer_shapes(graph, writer.input_shapes());
  for (Node& node : std::exchange(graph.nodes, {})) {
    const ValueId result = node.outputs[0];
    Node& added = graph.nodes.emplace_back(std::move(node));
    if (!is_float(graph.values[result].type) || random() % 2 == 0) continue;
    const ValueId exact = added.outputs[0] = graph.add_value(added.name + "/exact");
    graph.nodes.push_back(
        {added.name + "/rounded", FakeQuantize{kGrids[random() % std::size(kGrids)]}, {exact}, {result}});
  }
}

TEST(RandomGraphs, ArePlannedCorrectlyForAnyNeeds) {
  for (int64_t seed = 0; seed < random_graph_count(600) && !HasFailure(); ++seed) {
    GraphWriter writer = random_graph(seed, 4);
    if (seed % 4 < 2) round_at_random(writer, seed);
    const Graph& graph = writer.graph();
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_string(graph)));
    const std::unique_ptr<Backend> backend =
        seed % 5 < 2 ? create_chaining_backend(seed) : create_demanding_backend(seed);
    expect_exact_results(*backend, plan_in_fp16(writer, *backend), graph);
  }
}

/// Plans a buffer for each step, which one of the next `reach` steps may read, and checks that buffers that
/// live together do not overlap. Returns the arena's share of the sum of their sizes.
double place_random_buffers(int count, int reach) {
  std::mt19937 random(1);
  Plan plan = {.max_batch = 3};
  std::vector<int> last_use(count);
  int64_t total = 0;
  for (int i = 0; i < count; ++i) {
    plan.buffers.push_back({.bytes = Extent(0, 1 + static_cast<int64_t>(random() % 5000))});
    total += plan.buffers[i].bytes.at(3);
    const int source = std::max(0, i - 1 - static_cast<int>(random() % reach));
    plan.steps.push_back({"", Cast{}, {{{.buffer = source}}}, {{{.buffer = i}}}});
    last_use[source] = last_use[i] = i;
  }
  place_in_arena(plan);

  const auto start = [&](int i) { return plan.buffers[i].place; };
  const auto end = [&](int i) { return start(i) + plan.buffers[i].bytes.at(3); };
  for (int i = 0; i < count; ++i) {
    EXPECT_EQ(start(i) % kArenaAlignment, 0);
    EXPECT_LE(end(i), plan.arena_bytes);
    for (int j = i + 1; j <= last_use[i]; ++j)
      EXPECT_TRUE(end(i) <= start(j) || end(j) <= start(i)) << i << ' ' << j;
  }
  return static_cast<double>(plan.arena_bytes) / static_cast<double>(total);
}

TEST(Arena, BuffersThatLiveTogetherNeverOverlap) {
  // At most nine of the buffers live at a time.
  EXPECT_LT(place_random_buffers(200, 8), 0.1);
}

TEST(Arena, HundredsOfBuffersMayLiveTogether) {
  // At most a quarter of them do.
  EXPECT_LT(place_random_buffers(4000, 1000), 0.25);
}

}  // namespace
}  // namespace kiln::test
