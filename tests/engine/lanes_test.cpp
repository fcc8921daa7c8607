#include "engine/lanes.h"

#include <random>
#include <ranges>

#include "backends/dense_copy.h"
#include "engine/arena.h"
#include "engine/demanding_backend.h"
#include "engine/planner.h"
#include "engine/random_graph.h"
#include "graph/ops/elementwise.h"

namespace kiln::test {
namespace {

/// All that scheduling asks of a back end. A step's tactic says what it is like.
class LanedBackend final : public Backend {
 public:
  explicit LanedBackend(int lanes) : lanes_(lanes) {}

  int lanes() const override { return lanes_; }
  double busy_share(const Step& step) const override { return step.tactic == "full" ? 1 : 0.2; }
  int64_t workspace_bytes(const Step& step) const override { return step.tactic == "scratch" ? 64 : 0; }

  bool stores_fp16() const override { return true; }
  int64_t pixel_alignment() const override { return 1; }
  std::vector<std::string> tactic_names() const override { return {}; }
  std::vector<Offer> offers(const Step& /*step*/) const override { return {}; }
  MachineCode compile(const Plan& /*plan*/, const MachineCode& /*known*/) const override { return {}; }
  std::unique_ptr<Program> load(const Plan& /*plan*/, const MachineCode& /*code*/) const override {
    return {};
  }

 private:
  int lanes_;
};

/// [later][earlier]: whether a step is sure to start after another has ended.
std::vector<std::vector<bool>> happens_after(const Plan& plan) {
  std::vector after(plan.steps.size(), std::vector<bool>(plan.steps.size()));
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    EXPECT_LT(step.lane, plan.lanes);
    for (const size_t source : step.waits_for) EXPECT_LT(source, i);
    for (size_t j = 0; j < i; ++j) {
      if (plan.steps[j].lane != step.lane && std::ranges::count(step.waits_for, j) == 0) continue;
      after[i][j] = true;
      for (size_t k = 0; k < j; ++k) after[i][k] = after[i][k] || after[j][k];
    }
  }
  return after;
}

/// The bytes that an operand covers in the arena, or behind that in its output, as sorted ranges.
std::vector<ByteRange> footprint(const Plan& plan, const Layout& layout, int64_t batch) {
  constexpr int64_t kOutputPitch = int64_t{1} << 40;
  const Shape shape = at_batch(layout.shape, batch);
  if (layout.buffer < 0 || element_count(shape) == 0) return {};
  const Buffer& buffer = plan.buffers[layout.buffer];
  if (buffer.kind == Buffer::Kind::kConstant || buffer.kind == Buffer::Kind::kInput) return {};
  const int64_t base = buffer.kind == Buffer::Kind::kArena ? buffer.place : (buffer.place + 1) * kOutputPitch;
  const auto bytes = static_cast<int64_t>(size_of(layout.type));
  std::vector<ByteRange> ranges = {{base + bytes * layout.offset.at(batch), bytes}};
  const Ints order = layout.axis_order();
  for (const int64_t axis : std::views::reverse(order)) {
    const int64_t stride = bytes * layout.strides[axis].at(batch);
    if (ranges.size() == 1 && ranges[0].size == stride) {
      ranges[0].size *= shape[axis];
      continue;
    }
    const size_t count = ranges.size();
    for (size_t i = count; i < count * shape[axis]; ++i)
      ranges.push_back({ranges[i - count].start + stride, ranges[i - count].size});
  }
  std::ranges::sort(ranges, {}, &ByteRange::start);
  return ranges;
}

bool meet(const std::vector<ByteRange>& a, const std::vector<ByteRange>& b) {
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    if (a[i].start + a[i].size <= b[j].start) {
      ++i;
    } else if (b[j].start + b[j].size <= a[i].start) {
      ++j;
    } else {
      return true;
    }
  }
  return false;
}

/// Of two steps that may run at once, neither writes a byte that the other touches.
void expect_no_races(const Plan& plan, int64_t batch) {
  // The output comes first.
  std::vector<std::vector<std::vector<ByteRange>>> touched;
  for (const Step& step : plan.steps) {
    touched.push_back({footprint(plan, step.outputs[0], batch)});
    for (const Operand& input : step.inputs) touched.back().push_back(footprint(plan, input, batch));
  }
  const auto disturbs = [&](size_t writer, size_t other) {
    return std::ranges::any_of(touched[other],
                               [&](const auto& bytes) { return meet(touched[writer][0], bytes); });
  };
  const std::vector<std::vector<bool>> after = happens_after(plan);
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (after[i][j]) continue;
      const bool share_workspace = plan.steps[i].tactic == "scratch" && plan.steps[j].tactic == "scratch";
      ASSERT_FALSE(disturbs(i, j) || disturbs(j, i) || share_workspace)
          << j << " and " << i << " at batch " << batch;
    }
  }
}

/// Plans by hand, in which each step writes a buffer of its own.
class Lanes : public ::testing::Test {
 protected:
  int add(const std::vector<int>& sources, const std::string& tactic = "", double microseconds = 10,
          int64_t bytes = 256) {
    const auto first_byte_of = [](int buffer) { return Operand{{DataType::kUint8, {1}, {1}, 0, buffer}}; };
    const int index = static_cast<int>(plan.steps.size());
    plan.buffers.push_back({.bytes = bytes});
    plan.steps.push_back(
        {.op = Cast{}, .outputs = {first_byte_of(index)}, .tactic = tactic, .microseconds = microseconds});
    for (const int source : sources) plan.steps.back().inputs.push_back(first_byte_of(source));
    return index;
  }

  std::vector<int> lanes_of_steps(int lanes = 4) {
    assign_lanes(plan, LanedBackend(lanes));
    place_in_arena(plan);
    expect_no_races(plan, 1);
    std::vector<int> result;
    for (const Step& step : plan.steps) result.push_back(step.lane);
    return result;
  }

  Plan plan;
};

TEST_F(Lanes, TheCriticalPathKeepsTheFirst) {
  const int fork = add({});
  const int quick = add({add({fork})});
  const int other = add({fork});
  const int slow = add({fork}, "", 50);
  add({fork, quick, other, slow});
  EXPECT_EQ(lanes_of_steps(), (std::vector{0, 1, 1, 2, 0, 0}));
  EXPECT_EQ(plan.steps[1].waits_for, std::vector<size_t>{0});
  EXPECT_TRUE(plan.steps[2].waits_for.empty());
  EXPECT_EQ(plan.steps[5].waits_for, (std::vector<size_t>{3, 2}));
}

TEST_F(Lanes, AreNotForStepsThatFillTheDeviceOrUseTheWorkspace) {
  const int fork = add({});
  add({add({fork}, "full"), add({fork}, "scratch"), add({fork}, "", 50)});
  EXPECT_EQ(lanes_of_steps(), std::vector(5, 0));
}

TEST_F(Lanes, AreGivenUpWhereTheyCostTooMuchMemory) {
  const int fork = add({});
  for (const double microseconds : {10, 20}) add({add({fork}, "", microseconds, 1 << 20)});
  EXPECT_EQ(lanes_of_steps(), (std::vector{0, 1, 1, 0, 0}));
  EXPECT_GT(plan.arena_bytes, 2 << 20);
  place_within_budget(plan);
  EXPECT_EQ(plan.lanes, 1);
  EXPECT_EQ(plan.arena_bytes, (1 << 20) + 512);
}

TEST_F(Lanes, LetTheArenaBeUsedAgainAfterAJoin) {
  int x = add({});
  for (int block = 0; block < 50; ++block) x = add({add({x}), add({add({x})})});
  EXPECT_EQ(std::ranges::count(lanes_of_steps(), 0), 151);
  EXPECT_LE(plan.arena_bytes, 5 * 256);
}

TEST_F(Lanes, AreFoundForVeryLongNetworks) {
  // Anything quadratic would take minutes.
  constexpr int kBlocks = 20'000;
  int x = add({});
  for (int block = 0; block < kBlocks; ++block) x = add({add({x}), add({x})});
  assign_lanes(plan, LanedBackend(4));
  place_in_arena(plan);
  EXPECT_EQ(std::ranges::count(plan.steps, 1, &Step::lane), kBlocks);
  EXPECT_LE(plan.arena_bytes, 4 * 256);
}

TEST_F(Lanes, OrderTanglesOfSteps) {
  std::mt19937 random(1);
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    plan = {};
    for (int i = 0; i < 60; ++i) {
      std::vector<int> sources(i == 0 ? 0 : random() % 4);
      for (int& source : sources) source = std::max(0, i - 1 - static_cast<int>(random() % 12));
      add(sources, std::array{"", "", "", "full", "scratch"}[random() % 5],
          static_cast<double>(random() % 20));
    }
    lanes_of_steps(2 + round % 4);
    EXPECT_GT(plan.lanes, 1);
  }
}

TEST(RandomGraphs, HaveNoRacesOnSeveralLanes) {
  const int64_t count = random_graph_count(100);
  int64_t with_lanes = 0;
  for (int64_t seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const GraphWriter writer = random_graph(seed, 3);
    Plan plan = make_plan(lower_for_batches(writer.graph(), writer.input_shapes(), true),
                          *create_demanding_backend(seed));
    std::mt19937 random(seed);
    for (Step& step : plan.steps) step.microseconds = static_cast<double>(5 + random() % 20);
    assign_lanes(plan, LanedBackend(3));
    place_in_arena(plan);
    with_lanes += plan.lanes > 1 ? 1 : 0;
    for (int64_t batch = 1; batch <= plan.max_batch; ++batch) expect_no_races(plan, batch);
  }
  EXPECT_GT(with_lanes, count / 4);
}

}  // namespace
}  // namespace kiln::test
