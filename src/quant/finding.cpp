#include "quant/finding.h"

#include <ranges>

#include "engine/counted_outputs.h"
#include "engine/views.h"
#include "graph/ops/quantization.h"
#include "quant/difference.h"
#include "quant/tensor_names.h"

namespace kiln {
namespace {

struct Overflow {
  /// Or a part of a chain.
  const Step* step = nullptr;
  double largest = 0;
};

/// FP16 has only four bits left for such a magnitude.
bool underflows_fp16(double magnitude) { return magnitude > 0 && magnitude < 0x1p-20; }

/// The steps that store as FP16 a tensor whose reference is beyond that range. Unlike a run, whose first
/// infinity hides the others, this finds all of them. Whether an underflow matters shows in a run, so those
/// count only for a plan that did not run.
std::vector<Overflow> predict_overflows(const Evidence& evidence) {
  const Graph& graph = evidence.deployed.graph;
  const TensorNames names(evidence.reference.graph);
  std::vector<double> largest(graph.values.size());
  for (size_t id = 0; id < largest.size(); ++id) {
    for (const ValueId namesake : names.find(graph.values[id]))
      largest[id] = std::max(largest[id], evidence.measurements.magnitudes[namesake]);
  }
  // A nameless tensor is at least as large as the views of it.
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (is_view(node.op))
      largest[node.inputs[0]] = std::max(largest[node.inputs[0]], largest[node.outputs[0]]);
  }
  std::vector<Overflow> overflows;
  for (const Step& step : evidence.deployed.plan.steps) {
    for (const Step& part : step.all_parts()) {
      const Operand& output = part.outputs[0];
      const bool underflows = &evidence.deployed != &evidence.ran && underflows_fp16(largest[output.value]);
      if (output.type == DataType::kFloat16 && (underflows || overflows_fp16(largest[output.value])))
        overflows.push_back({&part, largest[output.value]});
    }
  }
  return overflows;
}

bool writes_output(const PlannedNetwork& network, const Step& step) {
  const int buffer = step.outputs[0].buffer;
  return buffer >= 0 && network.plan.buffers[buffer].kind == Buffer::Kind::kOutput;
}

/// A pin on a step's own name would leave out the layers that are chained to it or merged with it.
void raise_to_fp32(Finding& finding, const PlannedNetwork& network, const Step& step) {
  for (const LayerInfo& layer : network.describe_apart(step, 1)) finding.fix[layer.name] = Precision::kFp32;
}

Finding overflow_finding(const PlannedNetwork& network, const Overflow& first, bool was_seen) {
  const Step& step = *first.step;
  Finding finding = {
      Verdict::kOverflows, step.name,
      fmt::format("'{}' {}: the reference reaches {:.6g}, and FP16 ends at {}", step.name,
                  was_seen ? "overflows" : "would overflow on a GPU", first.largest, kMaxFloat16)};
  if (underflows_fp16(first.largest)) {
    finding.verdict = Verdict::kUnderflows;
    finding.message = fmt::format(
        "'{}' would underflow on a GPU: the reference reaches only {:.3g}, and FP16's smallest step is "
        "{:.3g}",
        step.name, first.largest, 0x1p-24);
  }
  if (writes_output(network, step)) {
    finding.message += "; it writes an FP16 output, which only the model or --io can change";
  } else {
    raise_to_fp32(finding, network, step);
  }
  return finding;
}

Finding divergence_finding(const Evidence& evidence, size_t index, double tolerance) {
  const StepMeasurement& measured = evidence.measurements.steps[index];
  // A kernel answers for all its parts.
  const Step& step = measured.is_kernel_wrong ? *measured.step : *measured.part;
  const double error = measured.own_error.value_or(0);
  std::string symptom = fmt::format("its own error is {:.2g}, and the tolerance {:.2g}", error, tolerance);
  if (std::isinf(error)) symptom = "its infinities and NaN are not where the reference's are";
  if (!is_float(step.outputs[0].type))
    symptom = fmt::format("{:.2g}% of its elements are wrong", 100 * error);
  if (step.outputs[0].quantization) {
    symptom = fmt::format("it is up to {:.2f} steps from the exact result, where rounding makes 0.5",
                          measured.own_steps.value_or(0));
  }
  if (!measured.is_kernel_wrong && measured.model_error > error)
    symptom = fmt::format("its result is {:.2g} from the model's, which is too much for INT8",
                          measured.model_error);

  std::string cause = "the model gives another result than the engine's folded and rounded weights";
  if (evidence.is_another_model) cause = "its weights or attributes are not those of this model";
  if (measured.is_kernel_wrong) {
    cause = fmt::format("the tactic {} disagrees with the reference code on the same inputs and weights",
                        step.tactic);
  }
  Finding finding = {Verdict::kDiverges, step.name,
                     fmt::format("'{}' diverges: {}; {}", step.name, symptom, cause)};
  if ((uses_fp16(step) || (measured.int8_error && evidence.is_calibrated)) &&
      (measured.is_kernel_wrong || !evidence.is_another_model))
    raise_to_fp32(finding, evidence.ran, step);
  return finding;
}

/// Where no step adds too much, the errors may still add up, or be magnified by a later step.
std::optional<Finding> drift_finding(const Evidence& evidence, Verification& result) {
  const double limit = result.output_tolerance;
  const std::vector<StepMeasurement>& steps = evidence.measurements.steps;
  const auto is_far = [&](const LayerCheck& step) { return step.total_error > limit; };
  const auto output =
      std::ranges::find_if(result.outputs, [&](const OutputCheck& o) { return o.error > limit; });
  const bool decides_wrongly =
      std::ranges::any_of(steps, [&](const StepMeasurement& step) { return step.is_final && is_far(step); });
  if (output == result.outputs.end() && !decides_wrongly) return std::nullopt;

  const auto first = std::ranges::find_if(result.layers, is_far);
  const bool has_layer = first != result.layers.end();
  Finding finding = {Verdict::kDrifts, has_layer ? first->name : output->name};
  finding.message = fmt::format(
      "'{}' drifts: its total error is {:.2g}, and the tolerance {:.2g}, though no one layer adds too much",
      finding.layer, (has_layer ? first->total_error : output->error).value_or(0), limit);
  if (!has_layer) return finding;
  first->verdict = Verdict::kDrifts;

  // A step that magnifies errors reads them from the steps before it, so the last two in FP16 are suspects.
  constexpr size_t kSuspects = 2;
  for (size_t i = first - result.layers.begin() + 1, suspects = 0; i-- > 0 && suspects < kSuspects;) {
    const Step& step = *steps[i].part;
    if (!uses_fp16(step) || evidence.is_another_model) continue;
    raise_to_fp32(finding, evidence.ran, step);
    ++suspects;
  }
  return finding;
}

/// Beside INT8, the errors of FP16 do not count.
std::vector<CostlyLayer> costly_layers(const Evidence& evidence) {
  constexpr size_t kListed = 5;
  const bool has_int8 = has_roundings(evidence.ran.graph);
  std::vector<CostlyLayer> layers;
  std::optional<Precision> fix;
  if (!has_int8 || evidence.is_calibrated) fix = has_int8 ? Precision::kFp16 : Precision::kFp32;
  for (const StepMeasurement& measured : evidence.measurements.steps) {
    const Step& step = *measured.part;
    const auto has_half_weights = [&](const Operand& input) {
      return evidence.ran.graph.values[input.value].constant.type() == DataType::kFloat16;
    };
    const bool is_half = (uses_fp16(step) && !step.source_layers.empty()) ||
                         (evidence.reference.is_model && std::ranges::any_of(step.inputs, has_half_weights));
    const double error = has_int8  ? measured.int8_error.value_or(0)
                         : is_half ? measured.own_error.value_or(0)
                                   : 0;
    if (error == 0) continue;
    for (const LayerInfo& layer : evidence.ran.describe_apart(step, 1))
      layers.push_back({layer.name, error, fix});
  }
  std::ranges::stable_sort(layers, std::greater(), &CostlyLayer::error);
  layers.resize(std::min(layers.size(), kListed));
  return layers;
}

/// Why the scales may not suit the inputs.
std::string misfit_of(const Verification& result) {
  constexpr double kMuchSaturation = 0.01;
  const auto is_saturated = [&](const LayerCheck& layer) { return layer.saturated > kMuchSaturation; };
  const auto first = std::ranges::find_if(result.layers, is_saturated);
  const std::string symptom = first == result.layers.end()
                                  ? ""
                                  : fmt::format("'{}' saturates in {:.1f}% of its elements; ", first->name,
                                                100 * first->saturated.value_or(0));
  return symptom +
         "check that the scales were made for this model, this kind of data and this pre-processing";
}

/// INT8 is meant to lose a little, and one sample may lose much, as where two classes are nearly tied. So it
/// takes a large mean error, or a large error together with a layer that the rounding ruins.
std::optional<Finding> int8_drift_finding(const Evidence& evidence, Verification& result) {
  constexpr double kRuinousShare = 0.5;
  constexpr double kMajority = 0.5;
  if (!evidence.has_real_inputs) return std::nullopt;
  const double limit = result.output_tolerance;
  const auto error_of = [](const OutputCheck& output) {
    return output.mean_error.value_or(output.error.value_or(0));
  };
  const auto ruined = std::ranges::find_if(
      result.layers, [&](const LayerCheck& layer) { return layer.int8_error > kRuinousShare * limit; });
  const bool has_layer = ruined != result.layers.end();
  const auto output = std::ranges::find_if(result.outputs, [&](const OutputCheck& check) {
    // A softmax magnifies the errors of a classifier that mostly still gives the same answer.
    const bool is_excused = result.data_samples <= 1 || check.agreement.value_or(0) > kMajority;
    return error_of(check) > limit && (has_layer || evidence.is_strict || !is_excused);
  });
  if (output == result.outputs.end()) return std::nullopt;

  Finding finding = {Verdict::kDrifts, has_layer ? ruined->name : output->name};
  finding.message = fmt::format("the {}error of '{}' is {:.2g}, and the tolerance {:.2g}; ",
                                output->mean_error ? "mean " : "", output->name, error_of(*output), limit);
  if (has_layer) {
    ruined->verdict = Verdict::kDrifts;
    finding.message += fmt::format("INT8 changes the result of '{}' by {:.2g}; ", ruined->name,
                                   ruined->int8_error.value_or(0));
  }
  finding.message += misfit_of(result);
  return finding;
}

/// After a ranking or rounding, only the agreement says anything.
void add_loss(Verification& result, const DataLoss& loss) {
  result.data_samples = std::ssize(loss.ranking);
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    OutputCheck& output = result.outputs[i];
    if (output.error && loss.outputs[i].error) output = loss.outputs[i];
    output.agreement = loss.outputs[i].agreement;
  }
}

/// Nothing can be said of an engine where the reference has no numbers to compare it with.
std::optional<Finding> undefined_finding(const Evidence& evidence, Verification& result) {
  const Measurements& measurements = evidence.measurements;
  const std::optional<std::string>& output = measurements.undefined_output;
  if (!output && std::ranges::count(result.layers, Verdict::kUndefined, &LayerCheck::verdict) == 0)
    return std::nullopt;
  const auto first = std::ranges::find_if(measurements.steps, &StepMeasurement::has_wild_reference);
  Finding finding = {Verdict::kUndefined, output.value_or("")};
  if (first != measurements.steps.end()) {
    finding.layer = first->name;
    result.layers[first - measurements.steps.begin()].verdict = Verdict::kUndefined;
  }
  finding.message = fmt::format(
      "'{}' gives infinities or NaN in the reference too{}; check its weights, and that the inputs suit the "
      "model",
      finding.layer, output ? fmt::format(", and the output '{}' has no finite element", *output) : "");
  return finding;
}

std::optional<Finding> first_measured_finding(const Evidence& evidence, double tolerance) {
  const std::vector<StepMeasurement>& steps = evidence.measurements.steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].verdict == Verdict::kDiverges) return divergence_finding(evidence, i, tolerance);
    if (steps[i].verdict == Verdict::kOverflows)
      return overflow_finding(evidence.ran, {steps[i].part, steps[i].largest}, true);
  }
  return std::nullopt;
}

}  // namespace

bool has_roundings(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return node.op.as<FakeQuantize>() != nullptr; });
}

void judge(const Evidence& evidence, Verification& result) {
  const Measurements& measurements = evidence.measurements;
  for (const LayerCheck& layer : measurements.steps) result.layers.push_back(layer);
  result.outputs = measurements.outputs;
  result.outputs.resize(visible_output_count(evidence.ran.graph));
  if (evidence.loss != nullptr) add_loss(result, *evidence.loss);
  result.costly_layers = costly_layers(evidence);

  result.finding = first_measured_finding(evidence, result.tolerance);
  // Another model's magnitudes say nothing about this engine.
  if (result.finding && evidence.is_another_model) return;
  for (const Overflow& overflow : predict_overflows(evidence)) {
    const Finding predicted = overflow_finding(evidence.deployed, overflow, false);
    if (!result.finding) result.finding = predicted;
    result.finding->fix.insert(predicted.fix.begin(), predicted.fix.end());
    const auto layer = std::ranges::find(result.layers, predicted.layer, &LayerCheck::name);
    if (layer != result.layers.end()) layer->verdict = predicted.verdict;
  }
  if (!result.finding) result.finding = undefined_finding(evidence, result);
  if (result.finding) return;
  result.finding = (has_roundings(evidence.ran.graph) ? int8_drift_finding : drift_finding)(evidence, result);
}

}  // namespace kiln
