#include "engine/tuning.h"

#include <thread>

#include "backends/harness.h"
#include "base/file.h"
#include "builder/builder.h"
#include "engine/engine_state.h"
#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "kiln/engine.h"

namespace kiln::test {
namespace {

/// Two equal layers, then one of another size.
GraphWriter three_convolutions() {
  GraphWriter writer;
  const Conv same = {{.pads = {1, 1, 1, 1}}};
  const ValueId first = writer.conv(same, writer.input({1, 32, 24, 24}), {32, 32, 3, 3});
  writer.output(writer.conv(same, writer.conv(same, first, {32, 32, 3, 3}), {48, 32, 3, 3}));
  return writer;
}

struct Network {
  GraphWriter writer = three_convolutions();
  std::unique_ptr<Backend> backend = create_backend({});
  BatchedGraph lowered = lower_for_batches(writer.graph(), writer.input_shapes(), false);
  std::vector<OpenChoice> choices = list_choices(lowered, *backend);
};

TEST(TimingCache, EqualLayersAreOneProblem) {
  const Network network;
  ASSERT_EQ(network.choices.size(), 3);
  EXPECT_EQ(problem_of(network.choices[0].step), problem_of(network.choices[1].step));
  EXPECT_NE(problem_of(network.choices[1].step), problem_of(network.choices[2].step));
}

TEST(TimingCache, ReadsVersionOne) {
  const TimingCache cache = TimingCache::parse(R"({"tensorkiln_timing_cache": 1, "targets": {"sm_90": {
      "Conv": {"tactic": "a", "device": "card", "microseconds": {"a": 1.5, "b": 2}},
      "Pool": {"tactic": "c"}}}})");
  const TimingCache again = TimingCache::parse(cache.text());
  EXPECT_EQ(again.find("sm_90", "Conv")->tactic, "a");
  EXPECT_EQ(again.find("sm_90", "Conv")->device, "card");
  EXPECT_EQ(again.find("sm_90", "Conv")->microseconds, (std::map<std::string, double>{{"a", 1.5}, {"b", 2}}));
  EXPECT_EQ(again.find("sm_90", "Pool")->tactic, "c");
  EXPECT_EQ(again.find("cpu", "Conv"), nullptr);
}

TEST(TimingCache, RefusesOtherFiles) {
  const auto parsing = [](const std::string& text) { return [text] { TimingCache::parse(text); }; };
  EXPECT_TRUE(fails_with(parsing("{}"), "not a Tensorkiln timing cache"));
  EXPECT_TRUE(fails_with(parsing(R"({"tensorkiln_timing_cache": 2})"), "has version 2"));
  EXPECT_TRUE(fails_with(parsing(R"({"tensorkiln_timing_cache": 1, "targets": [)"), "damaged"));
  EXPECT_TRUE(fails_with(parsing(R"({"tensorkiln_timing_cache": 1, "targets": {"cpu": 3}})"), "damaged"));
}

TEST(TimingCache, WritersLoseNothingOfEachOther) {
  constexpr int kWriters = 8;
  const TemporaryFolder folder;
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (int i = 0; i < kWriters; ++i) {
    writers.emplace_back([&, i] {
      TimingCache::update(folder / "cache.json",
                          [&](TimingCache& cache) { cache.set("cpu", std::to_string(i), {"a"}); });
    });
  }
  writers.clear();
  const TimingCache cache = TimingCache::read(folder / "cache.json");
  for (int i = 0; i < kWriters; ++i) EXPECT_NE(cache.find("cpu", std::to_string(i)), nullptr) << i;
}

TEST(Tuning, TheClockOverrulesAWrongEstimate) {
  Network network;
  OpenChoice& choice = network.choices[2];
  keep_plausible(choice.offers, std::numeric_limits<double>::infinity());
  // The reference code is a hundred times slower than any kernel.
  choice.offers = {choice.offers.back(), choice.offers.front()};
  ASSERT_EQ(choice.offers[0].tactic, "reference");
  const std::vector<Timing> timings = time_choices(network.lowered, *network.backend, {&choice, 1});
  EXPECT_EQ(timings.at(0).tactic, choice.offers[1].tactic);
  EXPECT_EQ(timings.at(0).microseconds.size(), 2);
}

TEST(Plan, OfAnotherReleaseIsMadeAgainWithOneNote) {
  const Network network;
  const TemporaryFolder folder;
  write_engine_file(folder / "old.engine", {.recipe = "{}",
                                            .graph = network.writer.graph(),
                                            .input_shapes = network.writer.input_shapes(),
                                            .tactics = {{network.choices[0].step.name, "retired"}}});
  const CapturedLog log;
  const std::vector inputs = {random_tensor(DataType::kFloat32, network.writer.input_shapes()[0], 1)};
  EXPECT_TRUE(is_close(Context(Engine::load(folder / "old.engine")).run(inputs)[0],
                       evaluate(network.writer.graph(), inputs)[0], 2e-4));
  EXPECT_TRUE(log.contains("from another release"));
  EXPECT_EQ(std::ranges::count(log.text(), '\n'), 1);
}

TEST(Workspace, EachLimitIsKeptUntilNoTacticFits) {
  const Network network;
  const auto largest = [&](std::optional<int64_t> limit) {
    int64_t bytes = 0;
    for (const Step& step : make_plan(network.lowered, *network.backend, {}, limit).steps)
      bytes = std::max(bytes, network.backend->workspace_bytes(step));
    return bytes;
  };
  const int64_t unlimited = largest(std::nullopt);
  ASSERT_GT(unlimited, 0);
  EXPECT_EQ(largest(unlimited), unlimited);
  EXPECT_LT(largest(unlimited - 1), unlimited);
  EXPECT_TRUE(fails_with([&] { largest(-1); }, "needs a workspace of"));
}

TEST(Workspace, AnEngineFileOpensEvenIfItsLimitIsNoLongerEnough) {
  const TemporaryFolder folder;
  GraphWriter writer;
  writer.output(writer.conv(Conv{}, writer.input({1, 9, 8, 8}), {8, 9, 3, 3}));
  const Engine engine = build_engine(ImportedModel{writer.graph()}, {.device = "cpu"});
  EngineContents contents = state_of(engine)->contents();
  contents.workspace_limit = 1;
  EXPECT_TRUE(fails_with([&] { EngineState::build(contents); }, "needs a workspace of"));
  write_engine_file(folder / "engine", contents);
  const Tensor x = random_tensor(DataType::kFloat32, {1, 9, 8, 8}, 1);
  EXPECT_TRUE(same_contents(Context(Engine::load(folder / "engine")).run({&x, 1})[0],
                            Context(engine).run({&x, 1})[0]));
}

}  // namespace
}  // namespace kiln::test
