#include <list>

#include "engine/runner.h"

namespace kiln {

class ContextState {
 public:
  ContextState(std::shared_ptr<const EngineState> engine, const ContextOptions& options)
      : engine_(std::move(engine)),
        threads_(options.threads),
        built_(*engine_, engine_->load_on(options.device), threads_) {}

  size_t output_count() const { return engine_->outputs().size(); }
  std::string device_name() const { return built_.device_name(); }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    if (inputs.size() != engine_->inputs().size())
      fail(Fault::kCaller, "the engine has {} inputs, not {}", engine_->inputs().size(), inputs.size());
    if (outputs.size() != output_count())
      fail(Fault::kCaller, "the engine has {} outputs, not {}", output_count(), outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorInfo& wanted = engine_->inputs()[i];
      if (!inputs[i]) fail(Fault::kCaller, "the input '{}' is missing", wanted.name);
      if (inputs[i].type() != wanted.type) refuse(inputs, i);
    }
    Runner& runner = planned().batch_of(inputs) ? built_ : resized_runner(inputs);
    runner.run(*runner.network().planned->batch_of(inputs), inputs, outputs);
  }

  BenchmarkResult benchmark(const BenchmarkOptions& options) {
    const int64_t batch = options.batch == 0 ? planned().max_batch : options.batch;
    if (!planned().runs_batch(batch)) fail("{}", batch_refusal(batch));
    return built_.benchmark(batch, options);
  }

 private:
  /// Each holds its own packed weights and arena.
  static constexpr size_t kMostResizedRunners = 8;

  const PlannedNetwork& planned() const { return *built_.network().planned; }

  std::string batch_refusal(int64_t batch) const {
    return fmt::format("the engine runs {} {}, not {}; build it with another --batch",
                       planned().batching == Batching::kFixed ? "only a batch of" : "batches of 1 to",
                       planned().max_batch, batch);
  }

  /// The shape that an input must have beside the first, with kOpenSize where it is free.
  Shape allowed_shape(std::span<const Tensor> inputs, size_t index) const {
    const TensorInfo& wanted = engine_->inputs()[index];
    Shape shape = wanted.shape;
    const bool has_batch = wanted.batch_axis || (index == 0 && carries_batch(engine_->contents().graph, 0));
    if (has_batch && inputs[0].shape().size() == engine_->inputs()[0].shape.size())
      shape[0] = inputs[0].shape()[0];
    for (const int axis : wanted.open_axes) shape[axis] = kOpenSize;
    return shape;
  }

  [[noreturn]] void refuse(std::span<const Tensor> inputs, size_t index) const {
    const TensorInfo& wanted = engine_->inputs()[index];
    fail("the input '{}' must be {} {} but is {} {}", wanted.name, to_string(wanted.type),
         to_string(allowed_shape(inputs, index)), to_string(inputs[index].type()),
         to_string(inputs[index].shape()));
  }

  void require_allowed_shapes(std::span<const Tensor> inputs) const {
    const auto fits = [](int64_t size, int64_t allowed) { return size == allowed || allowed == kOpenSize; };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!std::ranges::equal(inputs[i].shape(), allowed_shape(inputs, i), fits)) refuse(inputs, i);
    }
    const Graph& graph = engine_->contents().graph;
    if (!carries_batch(graph, 0)) return;
    const int64_t batch = inputs[0].shape()[0];
    // If the model leaves the batch open, one that the plan does not serve can have a plan of its own.
    const bool is_open = graph.inputs[0].shape[0] == kOpenSize && batch >= 1 && batch <= planned().max_batch;
    if (!is_open && !planned().runs_batch(batch))
      fail("the input '{}': {}", graph.inputs[0].name, batch_refusal(batch));
  }

  Runner& resized_runner(std::span<const Tensor> inputs) {
    const auto found = std::ranges::find_if(resized_, [&](const Runner& runner) {
      return runner.network().planned->batch_of(inputs).has_value();
    });
    if (found != resized_.end()) {
      resized_.splice(resized_.begin(), resized_, found);
    } else {
      require_allowed_shapes(inputs);
      if (resized_.size() == kMostResizedRunners) resized_.pop_back();
      resized_.emplace_front(*engine_, engine_->load_for(built_.network().device, inputs), threads_);
    }
    return resized_.front();
  }

  std::shared_ptr<const EngineState> engine_;
  int threads_;
  Runner built_;
  /// The last used comes first.
  std::list<Runner> resized_;
};

Context::Context(const Engine& engine, const ContextOptions& options)
    : state_(std::make_unique<ContextState>(state_of(engine), options)) {}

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
