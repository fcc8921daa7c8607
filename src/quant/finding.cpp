#include "quant/finding.h"

#include <ranges>

#include "engine/counted_outputs.h"
#include "engine/views.h"
#include "quant/difference.h"
#include "quant/tensor_names.h"

namespace kiln {
namespace {

struct Overflow {
  const Step* step = nullptr;
  double largest = 0;
};

/// The steps that store as FP16 a tensor whose reference is beyond that range. Unlike a run, whose first
/// infinity hides the others, this finds all of them.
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
    const Operand& output = step.outputs[0];
    if (output.type == DataType::kFloat16 && overflows_fp16(largest[output.value]))
      overflows.push_back({&step, largest[output.value]});
  }
  return overflows;
}

bool uses_fp16(const Step& step) {
  const auto is_half = [](const Operand& operand) {
    return operand.type == DataType::kFloat16 || operand.constant.type() == DataType::kFloat16;
  };
  return is_half(step.outputs[0]) || std::ranges::any_of(step.inputs, is_half);
}

bool writes_output(const PlannedNetwork& network, const Step& step) {
  return network.plan.buffers[step.outputs[0].buffer].kind == Buffer::Kind::kOutput;
}

Finding overflow_finding(const PlannedNetwork& network, const Overflow& first, bool was_seen) {
  const Step& step = *first.step;
  Finding finding = {
      Verdict::kOverflows, step.name,
      fmt::format("'{}' {}: the reference reaches {:.6g}, and FP16 ends at {}", step.name,
                  was_seen ? "overflows" : "would overflow on a GPU", first.largest, kMaxFloat16)};
  if (writes_output(network, step)) {
    finding.message += "; it writes an FP16 output, which only the model or --io can change";
  } else {
    finding.fix[step.name] = Precision::kFp32;
  }
  return finding;
}

Finding divergence_finding(const Evidence& evidence, size_t index, double tolerance) {
  const StepMeasurement& measured = evidence.measurements.steps[index];
  const Step& step = evidence.ran.plan.steps[index];
  const double error = measured.own_error.value_or(0);
  std::string symptom = fmt::format("its own error is {:.2g}, and the tolerance {:.2g}", error, tolerance);
  if (std::isinf(error)) symptom = "its infinities and NaN are not where the reference's are";
  if (!is_float(step.outputs[0].type))
    symptom = fmt::format("{:.2g}% of its elements are wrong", 100 * error);

  std::string cause = "the model gives another result than the engine's folded and rounded weights";
  if (evidence.is_another_model) cause = "its weights or attributes are not those of this model";
  if (measured.is_kernel_wrong) {
    cause = fmt::format("the tactic {} disagrees with the reference code on the same inputs and weights",
                        step.tactic);
  }
  Finding finding = {Verdict::kDiverges, step.name,
                     fmt::format("'{}' diverges: {}; {}", step.name, symptom, cause)};
  if (uses_fp16(step) && (measured.is_kernel_wrong || !evidence.is_another_model))
    finding.fix[step.name] = Precision::kFp32;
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
  for (size_t i = first - result.layers.begin() + 1; i-- > 0 && finding.fix.size() < kSuspects;) {
    const Step& step = evidence.ran.plan.steps[i];
    if (uses_fp16(step) && !evidence.is_another_model) finding.fix[step.name] = Precision::kFp32;
  }
  return finding;
}

std::optional<Finding> first_measured_finding(const Evidence& evidence, double tolerance) {
  const std::vector<StepMeasurement>& steps = evidence.measurements.steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].verdict == Verdict::kDiverges) return divergence_finding(evidence, i, tolerance);
    if (steps[i].verdict == Verdict::kOverflows)
      return overflow_finding(evidence.ran, {&evidence.ran.plan.steps[i], steps[i].largest}, true);
  }
  return std::nullopt;
}

}  // namespace

void judge(const Evidence& evidence, Verification& result) {
  const Measurements& measurements = evidence.measurements;
  for (const LayerCheck& layer : measurements.steps) result.layers.push_back(layer);
  result.outputs = measurements.outputs;
  result.outputs.resize(visible_output_count(evidence.ran.graph));

  result.finding = first_measured_finding(evidence, result.tolerance);
  // Another model's magnitudes say nothing about this engine.
  if (result.finding && evidence.is_another_model) return;
  for (const Overflow& overflow : predict_overflows(evidence)) {
    const Finding predicted = overflow_finding(evidence.deployed, overflow, false);
    if (!result.finding) result.finding = predicted;
    result.finding->fix.insert(predicted.fix.begin(), predicted.fix.end());
    const auto layer = std::ranges::find(result.layers, predicted.layer, &LayerCheck::name);
    if (layer != result.layers.end()) layer->verdict = Verdict::kOverflows;
  }
  if (!result.finding) result.finding = drift_finding(evidence, result);
}

}  // namespace kiln
