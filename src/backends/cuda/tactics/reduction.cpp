// Operators that make one number from many: Reduce, Softmax and Standardize.
#include "graph/ops/reduction.h"

#include "backends/chain_patterns.h"
#include "backends/cuda/tactics/tactics.h"
#include "graph/ops/convolution.h"
#include "graph/ops/normalization.h"

namespace kiln::cuda {
namespace {

/// The threads that share a line: enough to fill a large GPU and to read whole sectors, while each has work.
int64_t parts_of_line(int64_t lines, int64_t length, bool contiguous) {
  constexpr int64_t kThreadsThatFillAGpu = 1 << 16;
  constexpr int64_t kWarpSize = 32;
  int64_t parts = 1;
  while (parts < KernelWriter::kDefaultThreads && 4 * parts <= length &&
         (lines * parts < kThreadsThatFillAGpu || (contiguous && parts < kWarpSize))) {
    parts *= 2;
  }
  return parts;
}

/// Completes a kernel of reduce.cuh, whose lines run along the axes that `is_reduced` picks.
Kernel finish_lines(KernelWriter& writer, const Step& step, const std::function<bool(size_t)>& is_reduced) {
  constexpr int64_t kMostHeldElements = 64;
  const Layout input = with_an_axis(step.inputs[0]);
  Walk lines(input);
  Walk line(input);
  for (size_t axis = 0; axis < input.rank(); ++axis) (is_reduced(axis) ? lines : line).steps[axis] = 1;
  const bool contiguous = is_reduced(lines.lanes().axis);
  Walk& inner = contiguous ? line : lines;
  inner.widen(input.type);
  const int64_t steps = line.length(step.max_batch);
  const int64_t parts = parts_of_line(lines.length(step.max_batch), steps, contiguous);
  const int64_t own_steps = ceil_div(steps, parts);

  writer.value_type(input.holds_reals());
  const Layout output = with_an_axis(step.outputs[0]);
  const Lanes lanes = inner.lanes();
  writer.constant("kInput", spell(input, lanes));
  writer.constant("kOutput", spell(output, output.shape == input.shape ? lanes : lines.lanes()));
  writer.constant("kLine", spell(line));
  writer.number("kParts", parts);
  writer.number("kHeldSteps", own_steps * lanes.count <= kMostHeldElements ? own_steps : 0);
  writer.flag("kLinesAreContiguous", contiguous);
  return writer.finish(lines, KernelWriter::kDefaultThreads / parts);
}

Kernel make_reduce(const Step& step) {
  struct Monoid {
    std::string_view function;
    float neutral;
  };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  // In the order of Reduction.
  constexpr Monoid kMonoids[] = {{"Add", 0}, {"Add", 0}, {"Max", -kInfinity}, {"Min", kInfinity}, {"Mul", 1}};
  const Reduction reduction = step.op.as<Reduce>()->reduction;
  const Monoid& monoid = kMonoids[static_cast<size_t>(reduction)];

  KernelWriter writer(step, "reduce.cuh", "reduce");
  writer.function("float neutral()", spell(monoid.neutral));
  writer.function("auto combine(auto a, auto b)", math_function(monoid.function) + "(a, b)");
  writer.flag("kIsMean", reduction == Reduction::kMean);
  const Extents before = with_an_axis(step.inputs[0]).shape;
  const Extents after = with_an_axis(step.outputs[0]).shape;
  return finish_lines(writer, step, [&](size_t axis) { return before[axis] != after[axis]; });
}

Kernel make_softmax(const Step& step) {
  const Softmax& softmax = *step.op.as<Softmax>();
  KernelWriter writer(step, "reduce.cuh", "softmax");
  writer.flag("kGivesLogarithms", softmax.log);
  const int along = normalize_axis(softmax.axis, step.inputs[0].rank());
  return finish_lines(writer, step, [&](size_t axis) { return axis == along; });
}

Kernel make_expectation(const Step& chain) {
  KernelWriter writer(chain, "reduce.cuh", "expectation");
  writer.epilogue(chain.op.as<Conv>()->epilogue, false, chain.outputs[0].type);
  return finish_lines(writer, chain, [](size_t axis) { return axis == 1; });
}

Kernel make_standardize(const Step& step) {
  KernelWriter writer(step, "reduce.cuh", "standardize");
  writer.function("float epsilon()", spell(step.op.as<Standardize>()->epsilon));
  writer.flag("kHasScale", step.inputs.size() > Standardize::kScale);
  writer.flag("kHasBias", step.inputs.size() > Standardize::kBias);
  return finish_lines(writer, step, [&](size_t axis) { return axis + 1 == step.inputs[0].rank(); });
}

}  // namespace

void add_reduction_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Reduce>("reduce", target, make_reduce, Takes::kBoth));
  table.add(only_tactic<Softmax>("softmax", target, make_softmax));
  // The data, and two tables along its lines.
  const auto with_tables = [target](const Step& step) {
    const Need row = {Need::Order::kRowMajor, DataType::kFloat32};
    return std::optional(Offer{microseconds_for(0, step, target), {{}, row, row}});
  };
  const auto offer_standardize = [=](const Step& step) {
    return step.op.as<Standardize>() != nullptr ? with_tables(step) : std::nullopt;
  };
  const auto offer_expectation = [=](const Step& chain) {
    return is_expectation(chain) ? with_tables(chain) : std::nullopt;
  };
  table.add({"expectation", offer_expectation, make_expectation, Takes::kChains});
  table.add({"standardize", offer_standardize, make_standardize, Takes::kBoth});
}

}  // namespace kiln::cuda
