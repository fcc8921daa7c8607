#include "engine/engine_state.h"

#include <fmt/ranges.h>

#include "base/evictable_file.h"
#include "base/log.h"
#include "engine/counted_outputs.h"

namespace kiln {
namespace {

TensorInfo describe_port(const Port& port, const Layout& layout, const Extents& shape, int64_t batch) {
  TensorInfo info = {port.name, layout.type, at_batch(shape, batch)};
  info.is_moved_to_nhwc = port.is_moved_to_nhwc;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_fixed()) info.batch_axis = axis;
  }
  return info;
}

std::vector<TensorInfo> describe_inputs(const Graph& graph, const PlannedNetwork& planned) {
  std::vector<TensorInfo> infos;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Port& port = graph.inputs[i];
    TensorInfo& info = infos.emplace_back(
        describe_port(port, planned.plan.inputs[i], planned.input_shapes[i], planned.max_batch));
    for (int axis = i == 0 || info.batch_axis ? 1 : 0; axis < port.shape.size(); ++axis) {
      if (port.shape[axis] == kOpenSize) info.open_axes.push_back(axis);
    }
  }
  return infos;
}

std::vector<TensorInfo> describe_outputs(const Graph& graph, const PlannedNetwork& planned) {
  std::vector<TensorInfo> infos;
  for (size_t i = 0, count = visible_output_count(graph); i < count; ++i) {
    const Port& port = graph.outputs[i];
    TensorInfo& info = infos.emplace_back(
        describe_port(port, planned.plan.outputs[i], planned.output_shapes[i], planned.max_batch));
    if (!port.count) continue;
    if (port.count->output >= graph.outputs.size() ||
        product(planned.output_shapes[port.count->output]) != Extent(1) || port.count->axis < 0 ||
        port.count->axis >= info.shape.size()) {
      fail("the engine is damaged: the output '{}' has no valid count", port.name);
    }
    info.counted_axis = port.count->axis;
  }
  return infos;
}

/// Those that this release could not follow.
int64_t count_lost_tactics(const PinnedTactics& stored, const Plan& plan) {
  return std::ssize(stored) - std::ranges::count_if(plan.steps, [&](const Step& step) {
           const auto pin = stored.find(step.name);
           return pin != stored.end() && pin->second == step.tactic;
         });
}

/// An engine file must still run where this release's kernels need more workspace than its builder's did.
std::shared_ptr<const PlannedNetwork> plan_engine(const EngineContents& engine,
                                                  const std::vector<Shape>& shapes, const Backend& backend,
                                                  const PinnedTactics& tactics) {
  try {
    return std::make_shared<PlannedNetwork>(engine.graph, shapes, backend, tactics, engine.workspace_limit);
  } catch (const Error& error) {
    if (!engine.workspace_limit || engine.file.bytes.empty()) throw;
    auto unlimited = std::make_shared<PlannedNetwork>(engine.graph, shapes, backend, tactics);
    log_warning("the engine's workspace limit cannot be kept, and is ignored: {}", error.what());
    return unlimited;
  }
}

}  // namespace

EngineState::EngineState(EngineContents contents)
    : contents_(std::move(contents)),
      planned_(plan_engine(contents_, contents_.input_shapes, *create_backend({contents_.target}),
                           contents_.tactics)),
      inputs_(describe_inputs(contents_.graph, *planned_)),
      outputs_(describe_outputs(contents_.graph, *planned_)) {
  // A new size or batch may come at any time, and its plan must not depend on what has become of the file.
  const bool may_plan_again =
      std::ranges::any_of(inputs_, [](const TensorInfo& input) { return !input.open_axes.empty(); }) ||
      !planned_->runs_batch(1);
  if (may_plan_again || contents_.target.gpu) keep_in_memory(contents_.file);
  if (const int64_t lost = count_lost_tactics(contents_.tactics, planned_->plan); lost > 0) {
    log_note(
        "the engine's plan is from another release, and was made again; {} of its {} tactics changed. "
        "A new build may be faster",
        lost, contents_.tactics.size());
  }
}

std::shared_ptr<const EngineState> EngineState::build(EngineContents contents) {
  const auto state = std::make_shared<EngineState>(std::move(contents));
  const PlannedNetwork& planned = state->planned();
  if (!planned.note.empty()) log_note("{}", planned.note);
  // Unless they were timed, a CPU's tactics are chosen again wherever the engine is loaded.
  if (!state->contents_.target.gpu) return state;
  for (const Step& step : planned.plan.steps) state->contents_.tactics[step.name] = step.tactic;
  state->contents_.code = create_backend({state->contents_.target})->compile(planned.plan, {});
  state->contents_.compiler = cuda::compiler_version();
  return state;
}

std::shared_ptr<const LoadedNetwork> EngineState::load_on(const std::string& device_name) const {
  try {
    return load_on(find_run_device(device_name, contents_.target), "");
  } catch (const Error& error) {
    if (device_name != "auto" || !contents_.target.gpu || error.fault() != Fault::kSystem) throw;
    return load_on(Device(), fmt::format(": {}", error.what()));
  }
}

std::shared_ptr<const PlannedNetwork> EngineState::plan(const std::vector<Shape>& shapes,
                                                        const Backend& backend) const {
  return plan_engine(contents_, shapes, backend, {});
}

std::shared_ptr<const LoadedNetwork> EngineState::load_on(const Device& device,
                                                          std::string_view reason) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = loaded_.find(device.ordinal); found != loaded_.end()) return found->second;
  if (!loaded_.empty()) keep_in_memory(contents_.file);

  const bool fits = device.target.name() == contents_.target.name();
  const bool is_loadable = !device.target.gpu || cuda::driver_loads(contents_.compiler);
  if (device.target.gpu && !(fits && is_loadable)) cuda::require_usable_compiler();
  if (!fits) {
    log_note("the engine was built for {}; planning it for {}{}", contents_.target.full_name(),
             device.target.full_name(), reason);
  }
  const std::unique_ptr<Backend> backend =
      create_backend({fits ? contents_.target : device.target, device.ordinal});
  LoadedNetwork loaded = {device, fits ? planned_ : plan(contents_.input_shapes, *backend)};
  const MachineCode none;
  const MachineCode code = backend->compile(loaded.planned->plan, is_loadable ? contents_.code : none);
  if (fits && code != contents_.code && count_lost_tactics(contents_.tactics, planned_->plan) == 0) {
    log_note("the engine's kernels are {}, and were compiled again",
             is_loadable ? "from another release" : "too new for the driver");
  }
  loaded.program = backend->load(loaded.planned->plan, code);
  return loaded_[device.ordinal] = std::make_shared<LoadedNetwork>(std::move(loaded));
}

std::shared_ptr<const LoadedNetwork> EngineState::load_for(const Device& device,
                                                           std::span<const Tensor> inputs) const {
  const std::lock_guard lock(mutex_);
  std::erase_if(resized_, [](const auto& network) { return network.expired(); });
  for (const auto& held : resized_) {
    std::shared_ptr<const LoadedNetwork> network = held.lock();
    if (network && network->device.ordinal == device.ordinal && network->planned->batch_of(inputs))
      return network;
  }

  keep_in_memory(contents_.file);
  std::vector<Shape> shapes;
  std::vector<std::string> sizes;
  for (const Tensor& input : inputs) sizes.push_back(to_string(shapes.emplace_back(input.shape())));
  const std::unique_ptr<Backend> backend = create_backend(device);
  const auto network = std::make_shared<LoadedNetwork>(LoadedNetwork{device});
  with_subject(fmt::format("the engine cannot run at {}", fmt::join(sizes, " and ")), [&] {
    const Graph& graph = contents_.graph;
    if (planned_->batching != Batching::kFixed)
      network->planned = plan(with_batch(graph, shapes, planned_->max_batch), *backend);
    if (!network->planned || !network->planned->batch_of(inputs)) network->planned = plan(shapes, *backend);
    log_note("planning the engine for {}, a size that it was not built for", fmt::join(sizes, " and "));
    if (device.target.gpu) cuda::require_usable_compiler();
    network->program = backend->load(network->planned->plan, backend->compile(network->planned->plan, {}));
  });
  resized_.push_back(network);
  return network;
}

}  // namespace kiln
