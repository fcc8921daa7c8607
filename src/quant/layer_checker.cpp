// A step's own error is measured on the inputs that it really got, so it inherits nothing and a ranking
// cannot flip. Its total error is measured against a reference run that never sees the plan's results.
// Nobody can watch the links of a chain, so the reference code supplies them, and its last part answers for
// all.
#include "quant/layer_checker.h"

#include "backends/dense_copy.h"
#include "engine/views.h"
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reshaping.h"
#include "quant/chain_reference.h"
#include "quant/difference.h"
#include "quant/reference_run.h"
#include "quant/rounding.h"
#include "quant/tensor_names.h"
#include "quant/threaded_reference.h"

namespace kiln {
namespace {

bool jumps(const Activation& activation) {
  using enum UnaryFunction;
  const UnaryFunction function = activation.function;
  return function == kFloor || function == kCeil || function == kRound || function == kSign;
}

/// Whether the least change of a floating-point input can change the result by much.
bool jumps(const Graph& graph, const Node& node) {
  const auto holds_floats = [&](ValueId id) { return is_float(graph.values[id].type); };
  if (!holds_floats(node.outputs[0])) return std::ranges::any_of(node.inputs, holds_floats);
  if (const auto* unary = node.op.as<Unary>()) return jumps(unary->activation);
  if (const auto* conv = node.op.as<Conv>())
    return jumps(conv->epilogue.activation) || jumps(conv->epilogue.after_skip);
  const auto* binary = node.op.as<Binary>();
  return binary != nullptr && (jumps(binary->activation) || binary->function == BinaryFunction::kMod ||
                               binary->function == BinaryFunction::kFmod);
}

bool is_copy(const Step& step) { return step.inputs[0].value == step.outputs[0].value; }

void keep_larger(std::optional<double>& worst, double error) { worst = std::max(worst.value_or(0), error); }

/// What is known of one value of the lowered graph.
struct Seen {
  /// As the plan made it, but with INT8 as the real numbers; empty before that and after its last use.
  Tensor tensor;
  /// If it is rounded to INT8, or only moves such numbers: the same without that rounding.
  Tensor unrounded;
  /// The copies that were rounded for a concatenation.
  std::vector<std::pair<Quantization, Tensor>> rounded_copies;
  /// If INT8 had a part in it since the model's run last took over: the error of the roundings that the model
  /// may not have seen.
  std::optional<double> unseen_rounding;
  int64_t uses = 0;
  bool has_kernel = false;
  /// The position after the node that makes it.
  size_t nodes_needed = 0;
  /// The reference's values of the same name.
  ValueIds namesakes;
  /// The step that wrote it, or what it is a view of, until that has been compared with the reference.
  std::optional<size_t> uncompared_step;
  /// The last steps whose results it holds.
  std::vector<size_t> writers;
  /// It follows from an operator that jumps.
  bool follows_jump = false;
  /// It does so since the model's run last took over one of the plan's tensors.
  bool follows_recent_jump = false;
  /// It has infinities or NaN that the reference has not.
  bool is_spoilt = false;
};

/// One of the plan's tensors in the axis order of the reference's value that it stands for.
struct Match {
  ValueId value = 0;
  Tensor tensor;
  Tensor expected;
  Difference difference;
};

/// Cancelled transposes leave a channels-last model's names on channels-first tensors, and the shapes may not
/// tell the two apart. The closest reading is the right one.
std::optional<Match> closest_match(const Tensor& tensor, Quantization quantization, const ValueIds& namesakes,
                                   ReferenceRun& run) {
  const Ints order = channels_last_order(tensor.shape().size());
  std::optional<Match> best;
  for (const ValueId id : namesakes) {
    const Tensor exact = run.get(id);
    if (compute_type(exact.type()) != compute_type(tensor.type())) continue;
    const Tensor expected = without_rounding(exact, quantization);
    const auto consider = [&](const Tensor& reading) {
      const Difference found = difference(reading, expected);
      if (!best || found.overall < best->difference.overall) best = {id, reading, expected, found};
    };
    if (expected.shape() == tensor.shape()) consider(tensor);
    if (order.size() > 2 && expected.shape() == permuted(tensor.shape(), order))
      consider(Op(Transpose{order}).evaluate({&tensor, 1})[0].converted(tensor.type()));
  }
  return best;
}

}  // namespace

bool uses_fp16(const Step& step) {
  const auto is_half = [](const Operand& operand) {
    return operand.type == DataType::kFloat16 || operand.constant.type() == DataType::kFloat16;
  };
  return std::ranges::any_of(step.all_parts(), [&](const Step& part) {
    return is_half(part.outputs[0]) || std::ranges::any_of(part.inputs, is_half);
  });
}

/// One sample's way through the plan.
class LayerChecker::Pass {
 public:
  Pass(LayerChecker& checker, const Sample& sample)
      : checker_(checker),
        graph_(checker.graph_),
        int8_(checker.int8_),
        plan_(checker.network_.plan),
        measurements_(checker.measurements_),
        seen_(graph_.values.size()),
        pure_(checker.reference_.graph, sample, checker.pool_) {
    if (checker.reference_.is_model) guided_.emplace(checker.reference_.graph, sample, checker.pool_);
    for (size_t id = 0; id < seen_.size(); ++id) seen_[id].tensor = graph_.values[id].constant;
    for (size_t i = 0; i < sample.size(); ++i) seen_[graph_.inputs[i].value].tensor = sample[i];
    count_uses();
  }

  /// Steps come in the plan's order.
  void see(const Step& step, const Tensor& stored) {
    const Quantization quantization = step.outputs[0].quantization;
    const Tensor output = quantization ? dequantized(stored, quantization) : stored;
    if (is_copy(step)) return see_copy(next_part_++, output);
    pass_views(graph_.nodes.size());
    const size_t parts = step.all_parts().size();
    for (size_t i = 1; i <= parts; ++i) see_part(next_part_++, i == parts ? output : Tensor());
    for (size_t i = next_node_ - parts; i < next_node_; ++i) finish(graph_.nodes[i]);
  }

  void see_outputs(std::span<const Tensor> outputs) {
    pass_views(graph_.nodes.size());
    for (size_t i = 0; i < measurements_.outputs.size(); ++i) {
      const Tensor expected = pure_.get(checker_.reference_.graph.outputs[i].value);
      const Seen& seen = seen_[graph_.outputs[i].value];
      if (is_nowhere_finite(expected)) measurements_.undefined_output = measurements_.outputs[i].name;
      if (seen.follows_jump) continue;
      mark_final(seen);
      keep_larger(measurements_.outputs[i].error, difference(outputs[i], expected).overall);
      measurements_.has_wild_reference = measurements_.has_wild_reference || !is_finite(expected);
    }
    std::vector<double>& magnitudes = measurements_.magnitudes;
    for (size_t id = 0; id < magnitudes.size(); ++id)
      magnitudes[id] = std::max(magnitudes[id], pure_.magnitudes()[id]);
  }

 private:
  const Step& part_at(size_t index) const { return *measurements_.steps[index].part; }

  /// `output` is empty for a link.
  void see_part(size_t index, Tensor output) {
    const Step& part = part_at(index);
    const Quantization quantization = part.outputs[0].quantization;
    const Node& node = graph_.nodes[next_node_++];
    KILN_CHECK(node.outputs[0] == part.outputs[0].value);
    Tensor expected;
    if (!output) {
      expected = evaluate(part);
      output = as_stored(expected, part.outputs[0]);
    }
    const auto check = [&] {
      if (!expected) expected = evaluate(part);
      check_kernel(index, output, expected);
    };
    Seen& result = inherit(node);
    result.tensor = output;
    result.uncompared_step = index;
    result.writers = {index};
    if (result.is_spoilt) condemn(index, Verdict::kInherits);
    const bool involves_int8 =
        quantization || reads_rounded(node.inputs) ||
        std::ranges::any_of(node.inputs, [&](ValueId id) { return static_cast<bool>(int8_[id].filters); });
    if (involves_int8 && !result.is_spoilt) {
      check();
      follow_rounding(index, node, expected);
    }
    // What agrees with the model needs no second opinion.
    const bool agrees_with_model = compare_with_reference(node.outputs[0], quantization);
    if (!result.is_spoilt && !agrees_with_model && !involves_int8) check();
    result.is_spoilt = result.is_spoilt && !is_finite(output);
  }

  void see_copy(size_t index, const Tensor& output) {
    const Step& step = part_at(index);
    const ValueId id = step.inputs[0].value;
    Seen& seen = seen_[id];
    pass_views(seen.nodes_needed);
    if (seen.is_spoilt) {
      condemn(index, Verdict::kInherits);
    } else {
      check_kernel(index, output, evaluate(step));
    }
    const Quantization quantization = step.outputs[0].quantization;
    if (quantization && quantization != int8_[id].quantization) {
      seen.rounded_copies.emplace_back(quantization, output);
    } else if (quantization && !step.inputs[0].quantization) {
      // Its kernel wrote floats, and this is what the others read.
      if (!seen.unrounded) seen.unrounded = without_rounding(seen.tensor, quantization);
      seen.tensor = output;
    }
    release(id);
  }

  void count_uses() {
    const TensorNames names(checker_.reference_.graph);
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.inputs) ++seen_[id].uses;
      Seen& result = seen_[node.outputs[0]];
      result.nodes_needed = &node - graph_.nodes.data() + 1;
      result.namesakes = names.find(graph_.values[node.outputs[0]]);
      for (const ValueId id : result.namesakes) {
        pure_.hold(id);
        if (guided_) guided_->hold(id);
      }
    }
    for (const Step& step : plan_.steps) {
      if (is_copy(step)) {
        ++seen_[step.outputs[0].value].uses;
        continue;
      }
      for (const Step& part : step.all_parts()) seen_[part.outputs[0].value].has_kernel = true;
    }
    for (const Port& port : checker_.reference_.graph.outputs) pure_.hold(port.value);
  }

  /// The node's result, with what its inputs pass on to it.
  Seen& inherit(const Node& node) {
    Seen& result = seen_[node.outputs[0]];
    const bool is_jump = jumps(graph_, node);
    result.follows_jump = result.follows_recent_jump = is_jump;
    for (const ValueId id : node.inputs) {
      const Seen& input = seen_[id];
      result.follows_jump = result.follows_jump || input.follows_jump;
      result.follows_recent_jump = result.follows_recent_jump || input.follows_recent_jump;
      result.is_spoilt = result.is_spoilt || input.is_spoilt;
      if (input.unseen_rounding) keep_larger(result.unseen_rounding, *input.unseen_rounding);
      if (is_jump && !input.follows_jump) mark_final(input);
    }
    return result;
  }

  void mark_final(const Seen& seen) {
    for (const size_t step : seen.writers) measurements_.steps[step].is_final = true;
  }

  void release(ValueId id) {
    Seen& seen = seen_[id];
    if (--seen.uses > 0) return;
    seen.tensor = seen.unrounded = {};
    seen.rounded_copies.clear();
  }

  void finish(const Node& node) {
    for (const ValueId id : node.inputs) release(id);
    for (const ValueId id : seen_[node.outputs[0]].namesakes) {
      pure_.release(id);
      if (guided_) guided_->release(id);
    }
  }

  /// Follows the nodes that only say where data is, up to `end` or the next kernel. That waits until
  /// their results are needed, since the copies on the way may round.
  void pass_views(size_t end) {
    for (; next_node_ < end; ++next_node_) {
      const Node& node = graph_.nodes[next_node_];
      if (seen_[node.outputs[0]].has_kernel) return;
      Seen& result = inherit(node);
      const Quantization quantization = int8_[node.outputs[0]].quantization;
      std::vector<Tensor> inputs;
      for (const ValueId id : node.inputs) inputs.push_back(as_rounded(id, quantization));
      result.tensor = rearranged(node, inputs);
      if (quantization) result.unseen_rounding = result.unseen_rounding.value_or(0);
      if (quantization || reads_rounded(node.inputs))
        result.unrounded = rearranged(node, unrounded(node.inputs));
      for (const ValueId id : node.inputs)
        result.writers.insert(result.writers.end(), seen_[id].writers.begin(), seen_[id].writers.end());
      std::ranges::sort(result.writers);
      result.writers.erase(std::ranges::unique(result.writers).begin(), result.writers.end());
      // A fully connected layer's kernel writes a nameless tensor, and a reshape of it has the name.
      if (is_view(node.op)) result.uncompared_step = seen_[node.inputs[0]].uncompared_step;
      if (result.uncompared_step) compare_with_reference(node.outputs[0], quantization);
      finish(node);
    }
  }

  Tensor as_rounded(ValueId id, Quantization quantization) const {
    for (const auto& [rounding, copy] : seen_[id].rounded_copies) {
      if (rounding == quantization) return copy;
    }
    return seen_[id].tensor;
  }

  bool reads_rounded(const ValueIds& ids) const {
    return std::ranges::any_of(ids, [&](ValueId id) { return static_cast<bool>(seen_[id].unrounded); });
  }

  std::vector<Tensor> unrounded(const ValueIds& ids) const {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids)
      tensors.push_back(seen_[id].unrounded ? seen_[id].unrounded : seen_[id].tensor);
    return tensors;
  }

  Tensor rearranged(const Node& node, const std::vector<Tensor>& inputs) const {
    const Extents& shape = checker_.network_.shapes[node.outputs[0]];
    if (product(shape).at(1) == 0) return {graph_.values[node.outputs[0]].type, at_batch(shape, 1)};
    if (!is_view(node.op)) return node.op.evaluate(inputs)[0];
    if (node.op.as<Reshape>() != nullptr) return inputs[0].reshaped(at_batch(shape, 1));
    // The node's attributes are those of the largest batch, so the reference code would not do.
    const Extents& from = checker_.network_.shapes[node.inputs[0]];
    const Layout dense = Layout::dense(inputs[0].type(), from, identity_permutation(from.size()));
    const std::optional<Layout> view = apply_view(node.op, dense, shape, plan_.max_batch);
    KILN_CHECK(view);
    return dense_copy(*view, 1, static_cast<const char*>(inputs[0].data()) + bytes_spanned(*view, 1).start);
  }

  /// Returns whether the model, given the plan's inputs, makes the same value.
  bool compare_with_reference(ValueId id, Quantization quantization) {
    Seen& seen = seen_[id];
    const std::optional<Match> total = closest_match(seen.tensor, quantization, seen.namesakes, pure_);
    if (!total || !seen.uncompared_step) return false;
    const size_t index = *std::exchange(seen.uncompared_step, std::nullopt);
    StepMeasurement& step = measurements_.steps[index];
    step.largest = std::max(step.largest, pure_.magnitudes()[total->value]);
    step.has_wild_reference = step.has_wild_reference || !is_finite(total->expected);
    if (!seen.follows_jump) keep_larger(step.total_error, total->difference.overall);

    const std::optional<Match> own =
        guided_ ? closest_match(seen.tensor, quantization, seen.namesakes, *guided_) : std::nullopt;
    if (!own) return false;
    guide(seen, quantization, own->difference.overall);
    const std::optional<double> unseen_rounding = std::exchange(seen.unseen_rounding, std::nullopt);
    if (std::exchange(seen.follows_recent_jump, false) || seen.is_spoilt) return false;
    if (unseen_rounding) {
      check_int8_weights(index, *own, quantization, *unseen_rounding);
      return false;
    }
    keep_larger(step.own_error, own->difference.error());
    if (own->difference.error() <= allowed_error(seen.tensor)) return true;
    condemn(index, Verdict::kDiverges);
    return false;
  }

  /// Has the model go on from the plan's tensor under each of its names, for a layer that does nothing, such
  /// as a route, has copied the model's own already. A namesake further away than `closest` is in another
  /// order.
  void guide(const Seen& seen, Quantization quantization, double closest) {
    constexpr double kSummationSlack = 1.001;
    for (const ValueId id : seen.namesakes) {
      const std::optional<Match> match = closest_match(seen.tensor, quantization, {id}, *guided_);
      if (match && !(match->difference.overall > kSummationSlack * closest))
        guided_->replace(id, match->tensor);
    }
  }

  /// Weights that are rounded to INT8 are much further from the model's than a kernel may be.
  void check_int8_weights(size_t index, const Match& model, Quantization quantization,
                          double unseen_rounding) {
    const double error = quantization ? rounding_error(model.tensor, model.expected, quantization).overall
                                      : model.difference.overall;
    StepMeasurement& measured = measurements_.steps[index];
    measured.model_error = std::max(measured.model_error, error);
    if (measured.int8_error) keep_larger(measured.int8_error, error);
    if (error > checker_.tolerances_.int8_weights + unseen_rounding) condemn(index, Verdict::kDiverges);
  }

  std::vector<Tensor> inputs_of(const Step& step) const {
    std::vector<Tensor> inputs;
    for (const Operand& input : step.inputs) {
      const Tensor& tensor = seen_[input.value].tensor;
      if (int8_[input.value].filters) {
        inputs.push_back(input.real_constant());
      } else {
        inputs.push_back(input.quantization ? tensor : tensor.converted(input.type));
      }
    }
    return inputs;
  }

  /// What the reference code makes of a part's inputs.
  Tensor evaluate(const Step& part) const {
    return evaluate_threaded(part.op, inputs_of(part), checker_.pool_)[0];
  }

  /// Measures what the rounding of a step's inputs does to `expected`, which the reference code made of them.
  void follow_rounding(size_t index, const Node& node, const Tensor& expected) {
    const Step& step = part_at(index);
    Tensor from_unrounded = expected;
    if (reads_rounded(node.inputs)) {
      std::vector<Tensor> inputs = inputs_of(step);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (const Tensor& exact = seen_[node.inputs[i]].unrounded) inputs[i] = exact;
      }
      from_unrounded = evaluate_threaded(step.op, inputs, checker_.pool_)[0];
    }
    const Quantization quantization = int8_[node.outputs[0]].quantization;
    const Tensor with = without_rounding(expected, quantization);
    const Tensor without = without_rounding(from_unrounded, quantization);
    Seen& result = seen_[node.outputs[0]];
    if (quantization)
      result.unrounded = only_selects(node.op) || node.op.as<Cast>() != nullptr ? without : with;

    const double error = difference(with, without).overall;
    result.unseen_rounding = result.unseen_rounding.value_or(0) + error;
    if (node.op.as<Conv>() != nullptr && int8_[node.inputs[Conv::kWeights]].filters)
      keep_larger(measurements_.steps[index].int8_error, error);
  }

  /// Whether a part, or one before it in its chain, jumps.
  bool follows_jump(size_t index) const {
    const StepMeasurement& measured = measurements_.steps[index];
    if (is_copy(*measured.step)) return false;
    const size_t earlier = measured.part - measured.step->all_parts().data();
    const auto nodes = std::span(graph_.nodes).first(next_node_).last(earlier + 1);
    return std::ranges::any_of(nodes, [&](const Node& node) { return jumps(graph_, node); });
  }

  /// Whether the ways in which a chain's kernel may round its links explain an error in its result.
  bool links_explain(size_t index, const Difference& error, const Tensor& expected, double tolerance) const {
    const Step& chain = *measurements_.steps[index].step;
    if (chain.parts.empty() || &part_at(index) != &chain.parts.back()) return false;
    const Difference leeway = leeway_of_links(chain, inputs_of(chain), expected, checker_.pool_);
    return error.overall <= tolerance + leeway.overall && error.peak <= tolerance + leeway.peak;
  }

  void check_kernel(size_t index, const Tensor& output, const Tensor& expected) {
    const Step& part = part_at(index);
    const double largest = largest_magnitude(expected);
    StepMeasurement& measured = measurements_.steps[index];
    measured.largest = std::max(measured.largest, largest);
    measured.has_wild_reference = measured.has_wild_reference || !is_finite(expected);
    if (part.outputs[0].quantization) return check_int8_result(index, output, expected);
    const bool overflows = output.type() == DataType::kFloat16 && overflows_fp16(largest);
    const Difference found = difference(output, expected);
    const double error = follows_jump(index) && is_float(output.type()) && !overflows
                             ? share_of_outliers(output, expected, checker_.tolerances_.layer)
                             : found.error();
    keep_larger(measured.own_error, error);
    const double allowed = allowed_error(output);
    if (error <= allowed || (std::isfinite(error) && links_explain(index, found, expected, allowed))) return;
    // How far a NaN spreads depends on the method.
    const bool is_undefined = std::isinf(error) && std::ranges::any_of(inputs_of(part), has_nan);
    measured.is_kernel_wrong = !overflows && !is_undefined;
    condemn(index, overflows ? Verdict::kOverflows : is_undefined ? Verdict::kUndefined : Verdict::kDiverges);
    seen_[part.outputs[0].value].is_spoilt = std::isinf(error);
  }

  void check_int8_result(size_t index, const Tensor& output, const Tensor& expected) {
    const Operand& stored = part_at(index).outputs[0];
    const double tolerance = uses_fp16(*measurements_.steps[index].step) ? checker_.tolerances_.layer
                                                                         : checker_.tolerances_.without_fp16;
    const RoundingError found = rounding_error(output, expected, stored.quantization);
    const double error = follows_jump(index)
                             ? share_of_outliers(output, as_stored(expected, stored), tolerance)
                             : std::max(found.overall, found.peak);
    StepMeasurement& measured = measurements_.steps[index];
    keep_larger(measured.own_error, error);
    keep_larger(measured.own_steps, found.steps);
    keep_larger(measured.saturated, found.saturated);
    if (found.is_within_a_step || error <= tolerance) return;
    if (links_explain(index, {found.overall, found.peak}, expected, tolerance)) return;
    measured.is_kernel_wrong = true;
    condemn(index, Verdict::kDiverges);
  }

  double allowed_error(const Tensor& tensor) const {
    return is_float(tensor.type()) ? checker_.tolerances_.layer : 0;
  }

  /// An overflow or a NaN explains a divergence, and all say more than that a step could not be judged.
  void condemn(size_t index, Verdict verdict) {
    Verdict& known = measurements_.steps[index].verdict;
    if (known == Verdict::kOk || known == Verdict::kInherits || verdict == Verdict::kOverflows ||
        verdict == Verdict::kUndefined)
      known = verdict;
  }

  LayerChecker& checker_;
  const Graph& graph_;
  const std::vector<Int8Storage>& int8_;
  const Plan& plan_;
  Measurements& measurements_;
  std::vector<Seen> seen_;
  size_t next_node_ = 0;
  /// In Measurements::steps.
  size_t next_part_ = 0;
  /// The reference, left to itself.
  ReferenceRun pure_;
  /// The model, which goes on from each of the plan's tensors in place of its own.
  std::optional<ReferenceRun> guided_;
};

LayerChecker::LayerChecker(const PlannedNetwork& network, const Reference& reference, Tolerances tolerances,
                           int threads)
    : network_(network),
      reference_(reference),
      tolerances_(tolerances),
      graph_(network.graph),
      int8_(store_in_int8(graph_)),
      pool_(threads) {
  gather_chains(graph_, network.plan);
  for (const Step& step : network.plan.steps) {
    for (const Step& part : step.all_parts()) {
      const LayerInfo layer = network.describe(part, 1);
      measurements_.steps.push_back(
          {{layer.name, layer.operation, layer.precision, step.tactic}, &step, &part});
    }
  }
  for (const Port& port : network.graph.outputs) measurements_.outputs.push_back({port.name});
  measurements_.magnitudes.resize(reference.graph.values.size());
}

void LayerChecker::check(Executor& executor, const Sample& sample, Progress& progress) {
  std::vector<const void*> input_pointers;
  for (const Tensor& input : sample) input_pointers.push_back(input.data());
  std::vector<Tensor> outputs;
  std::vector<void*> output_pointers;
  for (const Layout& output : network_.plan.outputs)
    output_pointers.push_back(outputs.emplace_back(output.type, at_batch(output.shape, 1)).data());

  Pass pass(*this, sample);
  const auto see = [&](size_t step, const Tensor& output) {
    pass.see(network_.plan.steps[step], output);
    progress.advance();
  };
  executor.run_watched(1, input_pointers, output_pointers, {[](size_t /*step*/) { return true; }, see});
  pass.see_outputs(outputs);
}

}  // namespace kiln
