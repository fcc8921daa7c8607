#include <chrono>

#include "base/log.h"
#include "engine/engine_state.h"

namespace kiln {
namespace {

bool has_shape(const Tensor& tensor, const Extents& shape, int64_t batch) {
  return std::ranges::equal(tensor.shape(), shape,
                            [&](int64_t size, Extent wanted) { return size == wanted.at(batch); });
}

/// The bytes from one sample to the next; none for a tensor that all samples share.
size_t sample_stride(const Tensor& tensor, const TensorInfo& info, int64_t batch) {
  return info.batch_axis ? tensor.byte_size() / batch : 0;
}

}  // namespace

class ContextState {
 public:
  ContextState(std::shared_ptr<const EngineState> engine, const ContextOptions& options)
      : engine_(std::move(engine)),
        network_(engine_->load_on(options.device)),
        planned_(*network_.planned),
        executor_(network_.program->create_executor(options.threads)),
        input_pointers_(engine_->inputs().size()),
        output_pointers_(engine_->outputs().size()) {}

  size_t output_count() const { return output_pointers_.size(); }
  std::string device_name() const { return executor_->device_name(); }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    const int64_t batch = checked_batch(inputs);
    prepare_outputs(inputs, outputs, batch);
    const bool looped = planned_.batching == Batching::kLooped;
    for (int64_t sample = 0; sample < (looped ? batch : 1); ++sample) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const size_t offset = sample * sample_stride(inputs[i], engine_->inputs()[i], batch);
        input_pointers_[i] = static_cast<const char*>(inputs[i].data()) + offset;
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        const size_t offset = sample * sample_stride(outputs[i], engine_->outputs()[i], batch);
        output_pointers_[i] = static_cast<char*>(outputs[i].data()) + offset;
      }
      executor_->run(planned_.batching == Batching::kTraced ? batch : 1, input_pointers_, output_pointers_);
    }
  }

  BenchmarkResult benchmark(const BenchmarkOptions& options) {
    BenchmarkResult result = {.batch = options.batch == 0 ? planned_.max_batch : options.batch};
    if (!runs_batch(result.batch)) fail("{}", batch_refusal(result.batch));
    if (!(options.seconds >= 0 && options.seconds <= 1e6))
      fail(Fault::kCaller, "cannot measure for {} seconds", options.seconds);
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < input_pointers_.size(); ++i) {
      inputs.push_back(
          random_tensor(engine_->inputs()[i].type, at_batch(planned_.input_shapes[i], result.batch), i));
    }
    std::vector<Tensor> outputs(output_count());
    run(inputs, outputs);

    const auto passes = static_cast<double>(planned_.batching == Batching::kLooped ? result.batch : 1);
    std::vector<double> rounds = time_rounds(options.seconds, result.runs);
    std::ranges::sort(rounds);
    result.min_ms = rounds.front() * passes;
    result.median_ms = rounds[rounds.size() / 2] * passes;
    result.max_ms = rounds.back() * passes;
    if (!options.profile) return result;
    const std::vector<double> steps = executor_->time_steps();
    for (size_t i = 0; i < steps.size(); ++i) {
      result.layers.push_back({planned_.describe(planned_.plan.steps[i], result.batch), steps[i] * passes});
    }
    return result;
  }

 private:
  bool runs_batch(int64_t batch) const {
    const int64_t smallest = planned_.batching == Batching::kFixed ? planned_.max_batch : 1;
    return batch >= smallest && batch <= planned_.max_batch;
  }

  std::string batch_refusal(int64_t batch) const {
    return fmt::format("the engine runs {} {}, not {}; build it with another --batch",
                       planned_.batching == Batching::kFixed ? "only a batch of" : "batches of 1 to",
                       planned_.max_batch, batch);
  }

  int64_t checked_batch(std::span<const Tensor> inputs) const {
    const std::vector<TensorInfo>& wanted = engine_->inputs();
    if (inputs.size() != wanted.size())
      fail(Fault::kCaller, "the engine has {} inputs, not {}", wanted.size(), inputs.size());
    int64_t batch = planned_.max_batch;
    if (!inputs.empty() && carries_batch(engine_->contents().graph, 0) &&
        inputs[0].shape().size() == wanted[0].shape.size() && inputs[0].shape()[0] != wanted[0].shape[0]) {
      batch = inputs[0].shape()[0];
      if (!runs_batch(batch)) fail("the input '{}': {}", wanted[0].name, batch_refusal(batch));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) fail(Fault::kCaller, "the input '{}' is missing", wanted[i].name);
      if (inputs[i].type() != wanted[i].type || !has_shape(inputs[i], planned_.input_shapes[i], batch)) {
        fail("the input '{}' must be {} {} but is {} {}", wanted[i].name, to_string(wanted[i].type),
             to_string(at_batch(planned_.input_shapes[i], batch)), to_string(inputs[i].type()),
             to_string(inputs[i].shape()));
      }
    }
    return batch;
  }

  void prepare_outputs(std::span<const Tensor> inputs, std::span<Tensor> outputs, int64_t batch) const {
    if (outputs.size() != output_count())
      fail(Fault::kCaller, "the engine has {} outputs, not {}", output_count(), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DataType type = engine_->outputs()[i].type;
      // Copies of a Tensor share their elements, and kernels cannot write where they or others still read.
      const auto shares = [&](const Tensor& other) { return other.data() == outputs[i].data(); };
      if (!outputs[i] || outputs[i].type() != type ||
          !has_shape(outputs[i], planned_.output_shapes[i], batch) || std::ranges::any_of(inputs, shares) ||
          std::ranges::any_of(outputs.first(i), shares)) {
        outputs[i] = Tensor(type, at_batch(planned_.output_shapes[i], batch));
      }
    }
  }

  /// Milliseconds a run, for each round of a few runs, after a warm-up.
  std::vector<double> time_rounds(double seconds, int64_t& runs) {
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

  std::shared_ptr<const EngineState> engine_;
  const LoadedNetwork& network_;
  const PlannedNetwork& planned_;
  std::unique_ptr<Executor> executor_;
  std::vector<const void*> input_pointers_;
  std::vector<void*> output_pointers_;
};

Context::Context(const Engine& engine, const ContextOptions& options)
    : state_(std::make_unique<ContextState>(engine.state_, options)) {}

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs(state_->output_count());
  state_->run(inputs, outputs);
  return outputs;
}

void Context::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) { state_->run(inputs, outputs); }

BenchmarkResult Context::benchmark(const BenchmarkOptions& options) { return state_->benchmark(options); }

std::string Context::device_name() const { return state_->device_name(); }

}  // namespace kiln
