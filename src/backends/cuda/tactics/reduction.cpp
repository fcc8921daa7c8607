// Operators that make one number from many: Pool, Reduce, Softmax and Standardize.
#include "graph/ops/reduction.h"

#include "backends/cuda/tactics/tactics.h"
#include "graph/ops/normalization.h"

namespace kiln::cuda {
namespace {

Kernel make_pool(const Step& step) {
  const Pool& pool = *step.op.as<Pool>();
  const Layout output = as_image(step.outputs[0]);
  Walk walk(output);
  if (walk.lanes().axis == 1) walk.widen(output.type);

  KernelWriter writer(step, "pool.cuh", "pool");
  writer.constant("kInput", spell(as_image(step.inputs[0]), walk.lanes()));
  writer.constant("kOutput", spell(output, walk.lanes()));
  writer.window(pool.geometry(step.input_shape(0)));
  const bool is_maximum = pool.kind == PoolKind::kMax;
  writer.flag("kIsMaximum", is_maximum);
  writer.type("Value", is_maximum && keeps_quantization(step) ? "Quantized" : "float");
  writer.flag("kCountsPadding", pool.count_include_pad);
  return writer.finish(walk);
}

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
  const Layout input = with_an_axis(step.inputs[0]);
  Walk lines(input);
  Walk line(input);
  for (size_t axis = 0; axis < input.rank(); ++axis) (is_reduced(axis) ? lines : line).steps[axis] = 1;
  const bool contiguous = is_reduced(lines.lanes().axis);
  if (!contiguous) lines.widen(input.type);
  const int64_t parts = parts_of_line(lines.length(step.max_batch), line.length(step.max_batch), contiguous);

  writer.value_type(input.holds_reals());
  writer.constant("kInput", spell(input, lines.lanes()));
  writer.constant("kOutput", spell(with_an_axis(step.outputs[0]), lines.lanes()));
  writer.constant("kLine", spell(line));
  writer.number("kParts", parts);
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

Kernel make_standardize(const Step& step) {
  KernelWriter writer(step, "reduce.cuh", "standardize");
  writer.function("float epsilon()", spell(step.op.as<Standardize>()->epsilon));
  writer.flag("kHasScale", step.inputs.size() > Standardize::kScale);
  writer.flag("kHasBias", step.inputs.size() > Standardize::kBias);
  return finish_lines(writer, step, [&](size_t axis) { return axis + 1 == step.inputs[0].rank(); });
}

}  // namespace

void add_reduction_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Pool>("pool", target, make_pool, Takes::kBoth));
  table.add(only_tactic<Reduce>("reduce", target, make_reduce, Takes::kBoth));
  table.add(only_tactic<Softmax>("softmax", target, make_softmax));
  const auto offer_standardize = [target](const Step& step) -> std::optional<Offer> {
    if (step.op.as<Standardize>() == nullptr) return std::nullopt;
    const Need row = {Need::Order::kRowMajor, DataType::kFloat32};
    return Offer{microseconds_for(0, step, target), {{}, row, row}};
  };
  table.add({"standardize", offer_standardize, make_standardize});
}

}  // namespace kiln::cuda
