// One loaded plan and the working memory to run it. A Context has one for each size of input that it has met.
#pragma once

#include "engine/engine_state.h"

namespace kiln {

/// Nearest-rank percentiles of one or more times.
BenchmarkResult::Latency summarize_latency(std::vector<double> runs_ms);

class Runner {
 public:
  /// The engine outlives it.
  Runner(const EngineState& engine, std::shared_ptr<const LoadedNetwork> network, int threads);

  const LoadedNetwork& network() const { return *network_; }
  std::string device_name() const { return executor_->device_name(); }

  /// The plan takes the inputs, as a batch of this size.
  void run(int64_t batch, std::span<const Tensor> inputs, std::span<Tensor> outputs);
  BenchmarkResult benchmark(int64_t batch, const BenchmarkOptions& options);

 private:
  void prepare_outputs(int64_t batch, std::span<const Tensor> inputs, std::span<Tensor> outputs);
  /// Milliseconds a run, for each round of a few runs, after a warm-up.
  std::vector<double> time_rounds(double seconds, int64_t& runs);
  /// Milliseconds for each of some batches, which take `passes` runs of the plan.
  std::vector<double> time_single_batches(double seconds, int64_t passes);
  std::vector<BenchmarkResult::Layer> time_layers(int64_t batch, int64_t passes);

  const EngineState& engine_;
  std::shared_ptr<const LoadedNetwork> network_;
  const PlannedNetwork& planned_;
  std::unique_ptr<Executor> executor_;
  /// By output: where the padded ones and their counts go; empty for those that go to the caller's tensors.
  std::vector<Tensor> padded_;
  std::vector<const void*> input_pointers_;
  std::vector<void*> output_pointers_;
};

}  // namespace kiln
