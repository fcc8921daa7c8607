#include <gtest/gtest.h>

#include <numeric>

#include "backends/harness.h"
#include "builder/builder.h"
#include "engine/runner.h"
#include "graph/ops/convolution.h"

namespace kiln::test {
namespace {

/// From `count` down to 1.
std::vector<double> falling_times(int count) {
  std::vector<double> times(count);
  std::iota(times.rbegin(), times.rend(), 1.0);
  return times;
}

std::vector<double> figures_of(const BenchmarkResult::Latency& latency) {
  return {latency.min_ms, latency.p50_ms, latency.p90_ms, latency.p95_ms, latency.p99_ms, latency.max_ms};
}

/// 16 filters of 8x3x3 on up to 4 samples of 8x10x12, unpadded.
Engine one_convolution() {
  GraphWriter writer;
  writer.output(writer.conv(Conv{}, writer.input({4, 8, 10, 12}), {16, 8, 3, 3}));
  BuildOptions options = {.device = "cpu"};
  options.shapes.emplace(writer.graph().inputs[0].name, writer.input_shapes()[0]);
  return build_engine(ImportedModel{writer.graph()}, options);
}

TEST(Latency, APercentileIsTheLeastTimeThatSoManyRunsDidNotExceed) {
  using Figures = std::vector<double>;
  EXPECT_EQ(figures_of(summarize_latency(falling_times(200))), Figures({1, 100, 180, 190, 198, 200}));
  EXPECT_EQ(figures_of(summarize_latency(falling_times(101))), Figures({1, 51, 91, 96, 100, 101}));
  EXPECT_EQ(figures_of(summarize_latency(falling_times(10))), Figures({1, 5, 9, 10, 10, 10}));
  EXPECT_EQ(figures_of(summarize_latency({7})), Figures(6, 7));
}

TEST(Latency, KeepsTheRunsInTheirOrder) {
  EXPECT_EQ(summarize_latency(falling_times(5)).runs_ms, falling_times(5));
}

TEST(Benchmark, TimesSingleRunsEvenWithNoTimeToSpend) {
  const BenchmarkResult result = Context(one_convolution()).benchmark({.seconds = 0});
  ASSERT_FALSE(result.latency.runs_ms.empty());
  EXPECT_GT(result.latency.min_ms, 0);
  EXPECT_EQ(result.latency.max_ms, std::ranges::max(result.latency.runs_ms));
  EXPECT_TRUE(result.layers.empty());
}

TEST(Benchmark, RatesAreThoseOfTheMeasuredBatch) {
  const BenchmarkResult result =
      Context(one_convolution()).benchmark({.batch = 3, .seconds = 0, .profile = true});
  const auto convolution = std::ranges::find_if(
      result.layers, [](const BenchmarkResult::Layer& layer) { return layer.info.multiply_adds > 0; });
  ASSERT_NE(convolution, result.layers.end());
  const double seconds = convolution->ms / 1e3;
  const double results = 3 * 16 * 8 * 10;
  const double weights = 16 * 8 * 3 * 3 + 16;
  EXPECT_NEAR(convolution->tflops * 1e12 * seconds, 2 * results * 8 * 3 * 3, 1e-3);
  EXPECT_NEAR(convolution->gigabytes_per_second * 1e9 * seconds, 4 * (3 * 8 * 10 * 12 + weights + results),
              1e-3);
}

}  // namespace
}  // namespace kiln::test
