// One loaded plan and the working memory to run it. A Context has one for each size of input that it has met.
#pragma once

#include "backends/cuda/runtime.h"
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
  /// The same on a stream, which needs is_on_gpu() and no counted outputs.
  void enqueue(int64_t batch, std::span<const DeviceTensor> inputs, std::span<const DeviceTensor> outputs,
               cuda::StreamHandle stream);
  void precede(cuda::StreamHandle stream) const { on_gpu_->precede(stream); }
  bool is_on_gpu() const { return on_gpu_ != nullptr; }
  /// Whether a graph of the caller's may use its memory.
  bool was_captured() const { return was_captured_; }
  BenchmarkResult benchmark(int64_t batch, const BenchmarkOptions& options);

 private:
  /// Sets the pointers for one pass of the plan: to a sample if it is looped, else to all.
  template <class Input, class Output>
  void point_at(int64_t sample, const Input& input, const Output& output);
  int64_t passes_for(int64_t batch) const { return planned_.batching == Batching::kLooped ? batch : 1; }
  int64_t batch_of_pass(int64_t batch) const { return planned_.batching == Batching::kTraced ? batch : 1; }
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
  /// The same executor, or null.
  cuda::StreamExecutor* on_gpu_;
  bool was_captured_ = false;
  /// By output: where the padded ones and their counts go; empty for those that go to the caller's tensors.
  std::vector<Tensor> padded_;
  std::vector<const void*> input_pointers_;
  std::vector<void*> output_pointers_;
};

}  // namespace kiln
