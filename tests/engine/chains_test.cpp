#include <nlohmann/json.hpp>

#include "base/file.h"
#include "engine/demanding_backend.h"
#include "engine/planned_network.h"
#include "engine/random_graph.h"
#include "engine/tensor_list.h"
#include "engine/tuning.h"
#include "graph/evaluate.h"
#include "graph/ops/movement.h"

namespace kiln::test {
namespace {

/// "a b+c" for a step, and a chain of two. Copies are left out.
std::string outline(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) {
    if (step.name.ends_with("/copy")) continue;
    for (const Step& part : step.all_parts()) text += part.name + '+';
    text.back() = ' ';
  }
  return text.substr(0, text.size() - 1);
}

/// Chains that are not listed take longer than their parts.
ChainTraits::Time times(const std::map<std::string, double>& listed) {
  return [listed](const Step& chain) {
    const auto found = listed.find(outline({.steps = {chain}}));
    return found != listed.end() ? found->second : static_cast<double>(chain.parts.size()) + 0.2;
  };
}

class Chains : public ::testing::Test, protected GraphWriter {
 protected:
  /// No two are the same problem to a timing cache.
  ValueId layer(const std::string& name, ValueId from, std::optional<ValueId> skip = {}) {
    const auto dilation = static_cast<int64_t>(graph().nodes.size() + 1);
    ValueIds inputs = {from, random({8, 8, 1, 1}), random({8})};
    if (skip) inputs.push_back(*skip);
    const ValueId result = graph().add_node(name, Conv{{.dilations = {1, dilation}}}, inputs);
    graph().values[result].name += "_result";
    return result;
  }

  void write_line() { output(layer("d", layer("c", layer("b", layer("a", x))))); }
  /// Two chains of one length end at 'sum'.
  void write_fork() {
    const ValueId stem = layer("stem", x);
    const ValueId main = layer("main", stem);
    output(layer("sum", main, layer("shortcut", stem)));
  }

  PlannedNetwork plan(const PinnedTactics& pinned = {}, std::optional<int64_t> workspace_limit = {}) {
    infer_shapes(graph(), input_shapes());
    return {graph(), input_shapes(), *create_chaining_backend(0, traits), pinned, workspace_limit};
  }
  std::string steps(const PinnedTactics& pinned = {}, std::optional<int64_t> workspace_limit = {}) {
    return outline(plan(pinned, workspace_limit).plan);
  }

  PinnedTactics timed(bool tune, std::optional<int64_t> workspace_limit = {}) {
    infer_shapes(graph(), input_shapes());
    const BackendFactory make = [&] { return create_chaining_backend(0, traits); };
    return timed_tactics(
        {.graph = graph(), .input_shapes = input_shapes(), .workspace_limit = workspace_limit}, *make(),
        "test", folder / "timing.json", tune ? make : nullptr);
  }

  ChainTraits traits;
  const ValueId x = input({2, 8, 3, 3});
  TemporaryFolder folder;
  CapturedLog log;
};

TEST_F(Chains, ThoseThatSaveMostAreChosen) {
  write_line();
  traits.estimated = times({{"a+b", 1.8}, {"b+c", 1.1}, {"c+d", 1.9}});
  EXPECT_EQ(steps(), "a b+c d");
  traits.estimated = times({{"a+b", 1.1}, {"b+c", 1.8}, {"c+d", 1.9}});
  EXPECT_EQ(steps(), "a+b c+d");
  traits.estimated = times({{"b+c", 1.5}, {"b+c+d", 2}});
  EXPECT_EQ(steps(), "a b+c+d");
  traits.estimated = times({{"a+b", 2}});
  EXPECT_EQ(steps(), "a b c d");
}

TEST_F(Chains, AResultThatIsSeenElsewhereIsNoLink) {
  const ValueId a = layer("a", x);
  output(a);
  const ValueId b = layer("b", a);
  output(layer("d", add(Transpose{{0, 1, 3, 2}}, {layer("c", b, b)})));
  EXPECT_EQ(steps(), "a b c d");
}

TEST_F(Chains, PinsOverruleTheEstimates) {
  write_line();
  traits.estimated = times({{"b+c", 1}});
  EXPECT_EQ(steps({{"b", "any"}}), "a b c d");
  EXPECT_EQ(steps({{"c", "any"}}), "a b c d");
  EXPECT_EQ(steps({{"d", "chain_2"}}), "a b c+d");
  EXPECT_EQ(steps({{"c", "chain_3"}}), "a+b+c d");
}

TEST_F(Chains, OneThatNeedsTooMuchWorkspaceGivesWayToItsParts) {
  write_line();
  traits = {.estimated = times({{"b+c", 1}}), .workspace_bytes = 100};
  EXPECT_EQ(steps({}, 100), "a b+c d");
  EXPECT_EQ(steps({}, 99), "a b c d");
  EXPECT_EQ(steps(timed(true, 99), 99), "a b c d");
  EXPECT_EQ(steps(timed(true)), "a b+c d");
}

TEST_F(Chains, ALinkIsAFusedTensorThatAnswersToItsLayer) {
  write_line();
  traits.estimated = times({{"b+c", 1}});
  const PlannedNetwork network = plan();
  Description description = {.tensors = list_tensors(network, graph())};
  for (const Step& step : network.plan.steps) description.layers.push_back(network.describe(step, 2));
  for (const char* name : {"b", "b_result"}) {
    const LayerTensor& link = description.tensors[description.tensor_index(name)];
    EXPECT_EQ(link.name, "b_result");
    EXPECT_TRUE(link.is_fused);
    EXPECT_EQ(description.layers[description.layer_index(name)].name, "c");
  }
  EXPECT_FALSE(description.tensors[description.tensor_index("c")].is_fused);
  const LayerInfo& chain = description.layers[description.layer_index("c")];
  EXPECT_EQ(chain.multiply_adds, 2 * (2 * 8 * 3 * 3) * 8);
  EXPECT_EQ(chain.inputs.size(), 1);
}

TEST_F(Chains, TheClockOverrulesTheEstimates) {
  write_line();
  traits = {.estimated = times({{"b+c", 1.5}}), .measured = times({{"a+b", 1.9}, {"c+d", 1.7}})};
  EXPECT_EQ(steps(), "a b+c d");
  const PinnedTactics tuned = timed(true);
  EXPECT_EQ(steps(tuned), "a+b c+d");

  const std::string cache(read_file(folder / "timing.json").bytes);
  traits.measured = [](const Step& /*chain*/) -> double { throw std::logic_error("timed again"); };
  EXPECT_EQ(timed(true), tuned);
  EXPECT_EQ(timed(false), tuned);
  EXPECT_EQ(read_file(folder / "timing.json").bytes, cache);
  EXPECT_FALSE(log.contains("has no timings"));
}

TEST_F(Chains, OneThatLosesToItsPartsIsTakenApart) {
  write_line();
  traits = {.estimated = times({{"b+c", 1.5}}), .measured = times({})};
  EXPECT_EQ(steps(timed(true)), "a b c d");
}

TEST_F(Chains, TwoThatEndAlikeAreTimedAndPinnedApart) {
  write_fork();
  traits = {.estimated = times({{"main+sum", 1.5}, {"shortcut+sum", 1.8}}),
            .measured = times({{"main+sum", 1.9}, {"shortcut+sum", 1.2}})};
  EXPECT_EQ(steps(), "stem shortcut main+sum");
  EXPECT_EQ(steps(timed(true)), "stem main shortcut+sum");
}

TEST_F(Chains, ACacheThatKnowsOnlyThePartsLeavesThemToTheCostModel) {
  write_line();
  traits = {.estimated = times({{"b+c", 1.5}}), .measured = times({})};
  timed(true);
  nlohmann::json cache = nlohmann::json::parse(read_file(folder / "timing.json").bytes);
  std::erase_if(cache["targets"]["test"].get_ref<nlohmann::json::object_t&>(),
                [](const auto& entry) { return entry.second["tactic"] == kApart; });
  folder.write("timing.json", cache.dump());
  EXPECT_EQ(steps(timed(false)), "a b+c d");
  EXPECT_TRUE(log.contains("has no timings"));
}

TEST(RandomGraphs, HaveTheSameChainsWhenPlannedFromTheirTactics) {
  int chains = 0;
  for (int64_t seed = 0; seed < random_graph_count(60) && !HasFailure(); ++seed) {
    GraphWriter writer = random_graph(seed, 2);
    infer_shapes(writer.graph(), writer.input_shapes());
    const BatchedGraph lowered = lower_for_batches(writer.graph(), writer.input_shapes(), true);
    const auto plan = [&](int64_t salt, const PinnedTactics& pinned) {
      const auto estimate = [salt](const Step& chain) {
        return static_cast<double>((salt + 7 * chain.parts[0].outputs[0].value) % 11) / 3;
      };
      return make_plan(lowered, *create_chaining_backend(seed, {estimate}), pinned);
    };
    const Plan built = plan(0, {});
    PinnedTactics stored;
    for (const Step& step : built.steps) {
      stored[step.name] = step.tactic;
      chains += step.parts.empty() ? 0 : 1;
    }
    // Another release may estimate otherwise.
    EXPECT_EQ(outline(plan(5, stored)), outline(built)) << "seed " << seed;
  }
  EXPECT_GT(chains, 10);
}

}  // namespace
}  // namespace kiln::test
