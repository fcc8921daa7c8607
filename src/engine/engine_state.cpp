#include "engine/engine_state.h"

#include "base/log.h"

namespace kiln {
namespace {

/// The shape of as many results as there are samples, one after the other.
Extents stacked(Extents shape) {
  if (shape.empty()) shape = {1};
  shape[0] = Extent(0, shape[0].fixed);
  return shape;
}

std::shared_ptr<const PlannedNetwork> plan_network(const EngineContents& contents, const Backend& backend,
                                                   const PinnedTactics& tactics) {
  const BatchedGraph lowered =
      lower_for_batches(contents.graph, contents.input_shapes, backend.stores_fp16());
  PlannedNetwork planned = {make_plan(lowered, backend, tactics), lowered.batching, lowered.max_batch};
  planned.note = lowered.note;
  const bool looped = lowered.batching == Batching::kLooped;
  for (size_t i = 0; i < planned.plan.inputs.size(); ++i) {
    const Extents& shape = planned.plan.inputs[i].shape;
    planned.input_shapes.push_back(looped && at_batch(shape, 1) != contents.input_shapes[i] ? stacked(shape)
                                                                                            : shape);
  }
  for (const Layout& output : planned.plan.outputs) {
    planned.output_shapes.push_back(looped ? stacked(output.shape) : output.shape);
  }
  return std::make_shared<const PlannedNetwork>(std::move(planned));
}

std::vector<TensorInfo> describe_ports(const std::vector<Port>& ports, const std::vector<Layout>& layouts,
                                       const std::vector<Extents>& shapes, int64_t batch) {
  std::vector<TensorInfo> infos;
  for (size_t i = 0; i < ports.size(); ++i) {
    TensorInfo& info =
        infos.emplace_back(TensorInfo{ports[i].name, layouts[i].type, at_batch(shapes[i], batch)});
    info.is_moved_to_nhwc = ports[i].is_moved_to_nhwc;
    for (int axis = 0; axis < shapes[i].size(); ++axis) {
      if (!shapes[i][axis].is_fixed()) info.batch_axis = axis;
    }
  }
  return infos;
}

std::string precision_name(DataType type) {
  return type == DataType::kFloat32   ? "fp32"
         : type == DataType::kFloat16 ? "fp16"
                                      : std::string(to_string(type));
}

}  // namespace

LayerInfo PlannedNetwork::describe(const Step& step, int64_t batch) const {
  const TensorTypes inputs = step.input_types(batch);
  LayerInfo layer = {
      .name = step.name,
      .operation = step.op.label(inputs),
      .shape = at_batch(step.outputs[0].shape, batch),
      .source_layers = step.source_layers,
      .precision = precision_name(step.outputs[0].type),
      .tactic = step.tactic,
      .multiply_adds = step.op.multiply_adds(inputs) * (batching == Batching::kLooped ? batch : 1)};
  for (const Operand& input : step.inputs)
    layer.weight_bytes += static_cast<int64_t>(input.constant.byte_size());
  return layer;
}

EngineState::EngineState(EngineContents contents)
    : contents_(std::move(contents)),
      planned_(plan_network(contents_, *create_backend({contents_.target}), contents_.tactics)),
      inputs_(describe_ports(contents_.graph.inputs, planned_->plan.inputs, planned_->input_shapes,
                             planned_->max_batch)),
      outputs_(describe_ports(contents_.graph.outputs, planned_->plan.outputs, planned_->output_shapes,
                              planned_->max_batch)) {}

std::shared_ptr<const EngineState> EngineState::build(EngineContents contents) {
  const auto state = std::make_shared<EngineState>(std::move(contents));
  const PlannedNetwork& planned = state->planned();
  if (!planned.note.empty()) log_note("{}", planned.note);
  // A CPU's best tactics are chosen again wherever the engine is loaded.
  if (!state->contents_.target.gpu) return state;
  for (const Step& step : planned.plan.steps) state->contents_.tactics[step.name] = step.tactic;
  state->contents_.code = create_backend({state->contents_.target})->compile(planned.plan, {});
  state->contents_.compiler = cuda::compiler_version();
  return state;
}

const LoadedNetwork& EngineState::load_on(const std::string& device_name) const {
  const Device device = find_run_device(device_name, contents_.target);
  try {
    return load_on(device);
  } catch (const Error& error) {
    if (device_name != "auto" || !device.target.gpu || error.fault() != Fault::kSystem) throw;
    log_note("running on the CPU: {}", error.what());
    return load_on(Device());
  }
}

const LoadedNetwork& EngineState::load_on(const Device& device) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = loaded_.find(device.ordinal); found != loaded_.end()) return found->second;

  const bool fits = device.target.name() == contents_.target.name();
  if (!fits)
    log_note("the engine was built for {}; planning it for {}", contents_.target.name(),
             device.target.name());
  const std::unique_ptr<Backend> backend =
      create_backend({fits ? contents_.target : device.target, device.ordinal});
  LoadedNetwork loaded = {fits ? planned_ : plan_network(contents_, *backend, {})};
  const bool is_loadable = !device.target.gpu || cuda::driver_loads(contents_.compiler);
  if (device.target.gpu && !(fits && is_loadable)) cuda::require_usable_compiler();
  const MachineCode none;
  const MachineCode code = backend->compile(loaded.planned->plan, is_loadable ? contents_.code : none);
  if (fits && code != contents_.code) {
    log_note("the engine's kernels are {}, and were compiled again",
             is_loadable ? "from another release" : "too new for the driver");
  }
  loaded.program = backend->load(loaded.planned->plan, code);
  return loaded_[device.ordinal] = std::move(loaded);
}

}  // namespace kiln
