#include "quant/verify.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "graph/evaluate.h"
#include "quant/finding.h"
#include "quant/rounding.h"

namespace kiln {
namespace {

// docs/accuracy.md gives the reasons, and the errors of real models beside them.
constexpr double kFp32Tolerance = 2e-4;
constexpr double kFp16Tolerance = 1e-2;
/// Independent errors add up as the root of their number, and a network has some hundred layers.
constexpr double kOutputToleranceFactor = 10;
constexpr double kInt8WeightsTolerance = 0.2;
constexpr double kInt8OutputTolerance = 0.5;
constexpr double kLargeLoss = 0.15;

/// Only a calibrated engine's recipe names a table.
bool is_calibrated(const EngineContents& contents) {
  return nlohmann::json::parse(contents.recipe, nullptr, false).contains("table_hash");
}

bool stores_fp16(const Plan& plan) {
  const auto writes_fp16 = [](const Step& part) { return part.outputs[0].type == DataType::kFloat16; };
  return std::ranges::any_of(
      plan.steps, [&](const Step& step) { return std::ranges::any_of(step.all_parts(), writes_fp16); });
}

bool has_fp16_weights(const Graph& graph) {
  return std::ranges::any_of(graph.values,
                             [](const Value& value) { return value.constant.type() == DataType::kFloat16; });
}

/// `graph` for the shapes of one sample. Fails unless it then has the plan's outputs.
Graph for_one_sample(Graph graph, const PlannedNetwork& planned) {
  std::vector<Shape> shapes;
  for (const Layout& input : planned.plan.inputs) shapes.push_back(at_batch(input.shape, 1));
  specialize(graph, shapes);
  remove_roundings(graph);
  if (graph.outputs.size() != planned.plan.outputs.size())
    fail("the model has {} outputs, but the engine has {}", graph.outputs.size(),
         planned.plan.outputs.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& value = graph.values[graph.outputs[i].value];
    const Layout& output = planned.plan.outputs[i];
    if (value.shape == at_batch(output.shape, 1) && value.type == compute_type(output.type)) continue;
    fail("the model's output '{}' is {} {}, but the engine's is {} {}", graph.outputs[i].name,
         to_string(value.type), to_string(value.shape), to_string(output.type),
         to_string(at_batch(output.shape, 1)));
  }
  return graph;
}

/// The reference code is slow, so it gets the worst sample, and evenly spread others while there is time.
std::vector<Sample> pick_samples(const PlannedNetwork& planned, const Dataset& data, const DataLoss& loss) {
  constexpr double kMultiplyAdds = 5e9;
  constexpr size_t kMostSamples = 4;
  double work = 1;
  for (const Step& step : planned.plan.steps)
    work += static_cast<double>(planned.describe(step, 1).multiply_adds);
  const auto affordable = static_cast<size_t>(kMultiplyAdds / work);
  const size_t count = std::clamp<size_t>(affordable, 1, std::min(kMostSamples, data.size()));
  std::vector<Sample> samples;
  for (size_t i = 0; i < count; ++i)
    samples.push_back(split_batch(planned, data.sample(loss.ranking[i * data.size() / count])).at(0));
  return samples;
}

std::vector<std::string> notes_on(const EngineState& engine, const LoadedNetwork& network,
                                  const Evidence& evidence, size_t checked_samples) {
  std::vector<std::string> notes;
  const bool has_int8 = has_roundings(evidence.ran.graph);
  if (evidence.loss != nullptr && checked_samples < evidence.loss->ranking.size()) {
    notes.push_back(
        checked_samples == 1
            ? "the layers were checked on the worst sample"
            : fmt::format("the layers were checked on {} samples, the worst among them", checked_samples));
  }
  if (!evidence.has_real_inputs && has_int8) {
    notes.emplace_back(
        "the inputs are seeded random numbers, which the scales were not made for, so only the layers' own "
        "errors are judged; --data shows the loss on real ones");
  } else if (!evidence.has_real_inputs) {
    notes.emplace_back(
        "the inputs are seeded random numbers from 0 to 1 (bytes: to 255), and overflow depends on the data; "
        "pass real ones with --input");
  }
  const Graph& stored = engine.contents().graph;
  if (!evidence.reference.is_model && evidence.is_calibrated) {
    notes.emplace_back(
        "the reference has the engine's own INT8 weights; --model adds the loss of rounding them");
  } else if (!evidence.reference.is_model) {
    notes.emplace_back("the weights are the engine's own; --model also checks their folding and rounding");
  }
  const std::string built_for = engine.contents().target.name();
  if (network.device.target.name() != built_for) {
    std::string note =
        fmt::format("the engine was built for {}, and those kernels were not checked", built_for);
    if (&evidence.deployed != &evidence.ran && stores_fp16(evidence.deployed.plan))
      note += "; nor was their FP16 rounding, since a CPU computes in FP32, but overflow was predicted";
    notes.push_back(std::move(note));
  } else if (!network.device.target.gpu && has_fp16_weights(stored)) {
    notes.emplace_back(
        "a CPU computes in FP32; to check for overflow on a GPU, build for one (--device sm_XX)");
  }
  const auto has_no_total = [](const OutputCheck& output) { return !output.error; };
  if (std::ranges::any_of(evidence.measurements.outputs, has_no_total)) {
    notes.emplace_back(
        "after a ranking, comparison or rounding, which the least difference may turn, only each layer's own "
        "error is checked");
  }
  if (evidence.measurements.has_wild_reference) {
    notes.emplace_back("on these inputs the reference's own outputs hold infinities or NaN");
    const std::vector<StepMeasurement>& steps = evidence.measurements.steps;
    const auto first = std::ranges::find_if(steps, &StepMeasurement::has_wild_reference);
    if (first != steps.end()) notes.back() += fmt::format(", which start in '{}'", first->name);
  }
  return notes;
}

/// Some models bear a loss that ruins others, so it is no failure. Nor may it pass for sound.
void warn_of_large_loss(Verification& result) {
  const auto worst = std::ranges::max_element(result.outputs, {}, &OutputCheck::mean_error);
  if (worst == result.outputs.end() || worst->mean_error.value_or(0) <= kLargeLoss) return;
  result.notes.push_back(
      fmt::format("the loss is large, and this engine may give wrong answers: the mean error of '{}' is "
                  "{:.2g}, and one above "
                  "{} can ruin a model. Test its answers before you use it; other scales or a larger "
                  "--float-budget may help",
                  worst->name, worst->mean_error.value_or(0), kLargeLoss));
  log_warning("{}", result.notes.back());
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  constexpr std::array<std::string_view, 7> kNames = {"ok",       "diverges",   "overflows", "drifts",
                                                      "inherits", "underflows", "undefined"};
  return kNames.at(static_cast<size_t>(verdict));
}

Verification verify_network(const EngineState& engine, const LoadedNetwork& network,
                            std::optional<OriginalModel> model, const VerifyOptions& options) {
  const PlannedNetwork& planned = *network.planned;
  const Graph& stored = engine.contents().graph;
  const bool is_another_model = model && model->differs_from_recipe;
  const Reference reference = {for_one_sample(model ? std::move(model->graph) : Graph(stored), planned),
                               model.has_value()};
  const bool is_on_gpu = network.device.target.gpu.has_value();
  // With FP16 weights a GPU also rounds what it multiplies them by. A CPU does not, but the model never did.
  const bool uses_tf32 = network.device.target.uses_tf32();
  const bool is_rounded = uses_tf32 || stores_fp16(planned.plan) ||
                          ((is_on_gpu || reference.is_model) && has_fp16_weights(stored));
  const std::unique_ptr<Executor> executor = network.program->create_executor(options.context.threads);
  Verification result = {executor->device_name(),
                         options.tolerance.value_or(is_rounded ? kFp16Tolerance : kFp32Tolerance)};
  result.output_tolerance = kOutputToleranceFactor * result.tolerance;
  if (has_roundings(planned.graph) && !options.tolerance) result.output_tolerance = kInt8OutputTolerance;

  std::optional<DataLoss> loss;
  std::vector<Sample> samples;
  if (!options.data.sources.empty()) {
    const std::unique_ptr<Dataset> data = open_dataset(options.data, engine.inputs(), stored.metadata);
    loss = measure_loss(engine, network, reference.graph, *data, options.context.threads);
    samples = pick_samples(planned, *data, *loss);
  } else {
    samples = options.inputs.empty() ? std::vector<Sample>{random_sample(planned.plan)}
                                     : split_batch(planned, options.inputs);
  }

  const Tolerances tolerances = {result.tolerance,
                                 options.tolerance.value_or(uses_tf32 ? kFp16Tolerance : kFp32Tolerance),
                                 std::max(result.tolerance, kInt8WeightsTolerance)};
  LayerChecker checker(planned, reference, tolerances, options.context.threads);
  Progress progress("verifying", std::ssize(samples) * std::ssize(planned.plan.steps));
  for (const Sample& sample : samples) checker.check(*executor, sample, progress);

  const bool stands_in = !is_on_gpu && engine.contents().target.gpu;
  const Evidence evidence = {planned,
                             stands_in ? engine.planned() : planned,
                             reference,
                             checker.measurements(),
                             is_another_model,
                             loss || !options.inputs.empty(),
                             is_calibrated(engine.contents()),
                             loss ? &*loss : nullptr,
                             options.tolerance.has_value()};
  judge(evidence, result);
  result.notes = notes_on(engine, network, evidence, samples.size());
  if (!result.finding && has_roundings(planned.graph)) warn_of_large_loss(result);
  return result;
}

Verification verify_against(const Engine& engine, std::optional<OriginalModel> model,
                            const VerifyOptions& options) {
  if (options.tolerance && !(*options.tolerance >= 0 && std::isfinite(*options.tolerance)))
    fail(Fault::kCaller, "the tolerance cannot be {}", *options.tolerance);
  if (!options.inputs.empty() && !options.data.sources.empty())
    fail(Fault::kCaller, "give either --input or --data");
  // An ordinary run refuses the inputs that the engine does not take, and plans it for those of another size.
  Context context(engine, options.context);
  if (!options.inputs.empty()) context.run(options.inputs);

  const EngineState& state = *state_of(engine);
  std::shared_ptr<const LoadedNetwork> network = state.load_on(options.context.device);
  if (!options.inputs.empty() && !network->planned->batch_of(options.inputs))
    network = state.load_for(network->device, options.inputs);
  return verify_network(state, *network, std::move(model), options);
}

}  // namespace kiln
