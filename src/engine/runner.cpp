#include "engine/runner.h"

#include <chrono>

#include "base/log.h"
#include "graph/ops/trim.h"

namespace kiln {
namespace {

/// Where a sample starts in a tensor that stacks them, or the start of one that all samples share.
size_t sample_offset(const Tensor& tensor, const Extents& shape, int64_t sample) {
  return sample == 0 || shape.empty() || shape[0].is_fixed()
             ? 0
             : tensor.byte_size() / tensor.shape()[0] * shape[0].at(sample);
}

}  // namespace

Runner::Runner(const EngineState& engine, std::shared_ptr<const LoadedNetwork> network, int threads)
    : engine_(engine),
      network_(std::move(network)),
      planned_(*network_->planned),
      executor_(network_->program->create_executor(threads)),
      padded_(planned_.output_shapes.size()),
      input_pointers_(planned_.input_shapes.size()),
      output_pointers_(padded_.size()) {}

void Runner::run(int64_t batch, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  prepare_outputs(batch, inputs, outputs);
  const bool looped = planned_.batching == Batching::kLooped;
  for (int64_t sample = 0; sample < (looped ? batch : 1); ++sample) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      input_pointers_[i] = static_cast<const char*>(inputs[i].data()) +
                           sample_offset(inputs[i], planned_.input_shapes[i], sample);
    }
    for (size_t i = 0; i < padded_.size(); ++i) {
      Tensor& output = padded_[i] ? padded_[i] : outputs[i];
      output_pointers_[i] =
          static_cast<char*>(output.data()) + sample_offset(output, planned_.output_shapes[i], sample);
    }
    executor_->run(planned_.batching == Batching::kTraced ? batch : 1, input_pointers_, output_pointers_);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto& count = engine_.contents().graph.outputs[i].count)
      outputs[i] = Trim::apply(padded_[i], count->axis, padded_[count->output]);
  }
}

void Runner::prepare_outputs(int64_t batch, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  for (size_t i = 0; i < padded_.size(); ++i) {
    const bool is_callers = i < outputs.size() && !engine_.outputs()[i].counted_axis;
    Tensor& output = is_callers ? outputs[i] : padded_[i];
    const DataType type = planned_.plan.outputs[i].type;
    // Copies of a Tensor share their elements, and kernels cannot write where they or others still read.
    const auto shares = [&](const Tensor& other) { return other.data() == output.data(); };
    if (!output || output.type() != type || !has_shape(output, planned_.output_shapes[i], batch) ||
        (is_callers &&
         (std::ranges::any_of(inputs, shares) || std::ranges::any_of(outputs.first(i), shares)))) {
      output = Tensor(type, at_batch(planned_.output_shapes[i], batch));
    }
  }
}

BenchmarkResult Runner::benchmark(int64_t batch, const BenchmarkOptions& options) {
  BenchmarkResult result = {.batch = batch};
  if (!(options.seconds >= 0 && options.seconds <= 1e6))
    fail(Fault::kCaller, "cannot measure for {} seconds", options.seconds);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < input_pointers_.size(); ++i) {
    inputs.push_back(random_tensor(engine_.inputs()[i].type, at_batch(planned_.input_shapes[i], batch), i));
  }
  std::vector<Tensor> outputs(engine_.outputs().size());
  run(batch, inputs, outputs);

  const auto passes = static_cast<double>(planned_.batching == Batching::kLooped ? batch : 1);
  std::vector<double> rounds = time_rounds(options.seconds, result.runs);
  std::ranges::sort(rounds);
  result.min_ms = rounds.front() * passes;
  result.median_ms = rounds[rounds.size() / 2] * passes;
  result.max_ms = rounds.back() * passes;
  if (!options.profile) return result;
  const std::vector<double> steps = executor_->time_steps();
  for (size_t i = 0; i < steps.size(); ++i) {
    result.layers.push_back({planned_.describe(planned_.plan.steps[i], batch), steps[i] * passes});
  }
  return result;
}

std::vector<double> Runner::time_rounds(double seconds, int64_t& runs) {
  constexpr double kLongestRoundMs = 50;
  constexpr double kMostRunsInRound = 10;
  constexpr size_t kFewestRounds = 5;
  constexpr int kProgressSteps = 20;
  const auto repeats =
      static_cast<int64_t>(std::clamp(kLongestRoundMs / executor_->time_runs(1), 1.0, kMostRunsInRound));
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  while (elapsed() < seconds / 10) executor_->time_runs(repeats);

  Progress progress("timing", kProgressSteps);
  std::vector<double> rounds;
  for (int step = 1; step <= kProgressSteps; ++step) {
    while (elapsed() * kProgressSteps < seconds * step ||
           rounds.size() * kProgressSteps < kFewestRounds * step) {
      rounds.push_back(executor_->time_runs(repeats));
    }
    progress.advance();
  }
  runs = repeats * static_cast<int64_t>(rounds.size());
  return rounds;
}

}  // namespace kiln
