#include "quant/data_loss.h"

#include <numeric>

#include "base/log.h"
#include "engine/runner.h"
#include "passes/passes.h"
#include "quant/difference.h"

namespace kiln {
namespace {

EngineContents as_fp32_engine(Graph graph) {
  std::vector<Shape> shapes;
  for (const Port& port : graph.inputs) shapes.push_back(graph.values[port.value].shape);
  simplify(graph);
  return {.graph = std::move(graph), .input_shapes = std::move(shapes)};
}

std::vector<Tensor> run(Runner& runner, std::span<const Tensor> inputs, size_t output_count) {
  const std::optional<int64_t> batch = runner.network().planned->batch_of(inputs);
  KILN_CHECK(batch);
  std::vector<Tensor> outputs(output_count);
  runner.run(*batch, inputs, outputs);
  return outputs;
}

/// How many scores each sample has, if the shape is that of a classifier's; else 0.
int64_t class_count(const Shape& shape) {
  if (shape.empty()) return 0;
  const auto row = std::span(shape).subspan(shape.size() > 1 ? 1 : 0);
  const auto is_long = [](int64_t size) { return size != 1; };
  return std::ranges::count_if(row, is_long) == 1 ? *std::ranges::find_if(row, is_long) : 0;
}

/// Scores in INT8 are often equal, and the first of them is the answer that a user would get.
double top1_agreement(const Tensor& actual, const Tensor& expected, int64_t classes) {
  const std::vector<float> ours = to_vector<float>(actual);
  const std::vector<float> theirs = to_vector<float>(expected);
  const auto best = [&](const std::vector<float>& scores, int64_t row) {
    const auto first = scores.begin() + row * classes;
    return std::max_element(first, first + classes) - first;
  };
  const int64_t rows = actual.size() / classes;
  int64_t agreeing = 0;
  for (int64_t row = 0; row < rows; ++row) agreeing += best(ours, row) == best(theirs, row) ? 1 : 0;
  return static_cast<double>(agreeing) / static_cast<double>(rows);
}

/// Adds one of `data`'s samples to the means and the worst, and returns its error.
double add_sample(OutputCheck& check, const Tensor& actual, const Tensor& expected, const Dataset& data,
                  size_t index) {
  const auto add_to_mean = [&](std::optional<double>& mean, double value) {
    mean = mean.value_or(0) + value / static_cast<double>(data.size());
  };
  const double error = difference(actual, expected.reshaped(actual.shape())).overall;
  if (!is_float(actual.type())) {
    add_to_mean(check.agreement, 1 - error);
  } else if (const int64_t classes = class_count(actual.shape()); classes > 0 && actual.size() > 0) {
    add_to_mean(check.agreement, top1_agreement(actual, expected, classes));
  }
  add_to_mean(check.mean_error, error);
  if (!check.error || error > *check.error) {
    check.error = error;
    check.worst_sample = data.name(index);
  }
  return error;
}

}  // namespace

DataLoss measure_loss(const EngineState& engine, const LoadedNetwork& network, Graph reference,
                      const Dataset& data, int threads) {
  const EngineState fp32(as_fp32_engine(std::move(reference)));
  Runner fp32_runner(fp32, fp32.load_on("cpu"), threads);
  Runner runner(engine, {std::shared_ptr<void>(), &network}, threads);

  const std::vector<TensorInfo>& outputs = engine.outputs();
  DataLoss loss = {.ranking = std::vector<size_t>(data.size())};
  for (const TensorInfo& output : outputs) loss.outputs.push_back({output.name});
  std::vector<double> errors(data.size());
  Progress progress("comparing with FP32", static_cast<int64_t>(data.size()));
  for (size_t index = 0; index < data.size(); ++index) {
    const std::vector<Tensor> inputs = data.sample(index);
    const std::vector<Tensor> actual = run(runner, inputs, outputs.size());
    const std::vector<Tensor> expected = run(fp32_runner, inputs, outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].counted_axis) continue;
      errors[index] =
          std::max(errors[index], add_sample(loss.outputs[i], actual[i], expected[i], data, index));
    }
    progress.advance();
  }
  std::iota(loss.ranking.begin(), loss.ranking.end(), 0);
  std::ranges::stable_sort(loss.ranking, std::greater(), [&](size_t index) { return errors[index]; });
  return loss;
}

}  // namespace kiln
