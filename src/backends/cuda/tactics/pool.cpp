// The tactic of kernels/pool.cuh and kernels/max_pool.cuh.
#include "backends/cuda/tactics/tactics.h"
#include "graph/ops/reduction.h"

namespace kiln::cuda {
namespace {

Geometry geometry_of(const Step& step) { return step.op.as<Pool>()->geometry(step.input_shape(0)); }

/// Whether max_pool.cuh can do it, with these lanes.
bool has_packed_maxima(const Step& step, Lanes lanes) {
  constexpr int64_t kMostUnrolledTaps = 200;
  const Geometry geometry = geometry_of(step);
  const bool keeps_type = keeps_quantization(step) || (step.inputs[0].type == DataType::kFloat16 &&
                                                       step.outputs[0].type == DataType::kFloat16);
  const auto is_dense = [](const WindowAxis& axis) { return axis.dilation == 1 && !has_empty_window(axis); };
  return step.op.as<Pool>()->kind == PoolKind::kMax && keeps_type && geometry.depth().is_pointwise() &&
         std::ranges::all_of(geometry.axes, is_dense) && geometry.taps() <= kMostUnrolledTaps &&
         has_vectors(step.inputs[0], lanes) && has_vectors(step.outputs[0], lanes);
}

Kernel make_max_pool(const Step& step, Lanes lanes) {
  constexpr int64_t kLongestRun = 4;
  constexpr int64_t kFewestThreads = 1 << 14;
  const Geometry geometry = geometry_of(step);
  const WindowAxis& y = geometry.height();
  const Layout output = as_image(step.outputs[0]);
  Walk walk(output.shape, {0, 2, 3, 4, 1}, lanes.count);
  walk.steps[1] = output.shape[1].fixed / lanes.count;
  // Longer runs load less, as long as windows overlap and the threads still fill the card.
  int64_t run = 1;
  while (run < kLongestRun && run * y.stride < y.kernel &&
         walk.length(step.max_batch) / run >= 2 * kFewestThreads)
    run *= 2;
  walk.steps[3] = ceil_div(y.output, run);

  KernelWriter writer(step, "max_pool.cuh", "max_pool", KernelWriter::kDefaultThreads / 2);
  writer.constant("kInput", spell(as_image(step.inputs[0]), lanes));
  writer.constant("kOutput", spell(output, lanes));
  writer.window(geometry);
  writer.number("kRun", run);
  return writer.finish(walk);
}

Kernel make_pool(const Step& step) {
  const Layout output = as_image(step.outputs[0]);
  for (const int64_t bytes : {kVectorBytes, kVectorBytes / 2}) {
    const Lanes channels = {1, bytes / static_cast<int64_t>(size_of(output.type))};
    if (output.shape[1].is_fixed() && has_packed_maxima(step, channels)) return make_max_pool(step, channels);
  }
  const Pool& pool = *step.op.as<Pool>();
  Walk walk(output);
  if (walk.lanes().axis == 1) walk.widen(output.type);

  KernelWriter writer(step, "pool.cuh", "pool");
  writer.constant("kInput", spell(as_image(step.inputs[0]), walk.lanes()));
  writer.constant("kOutput", spell(output, walk.lanes()));
  writer.window(geometry_of(step));
  writer.flag("kIsMaximum", pool.kind == PoolKind::kMax);
  writer.flag("kCountsPadding", pool.count_include_pad);
  return writer.finish(walk);
}

}  // namespace

void add_pool_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Pool>("pool", target, make_pool, Takes::kBoth));
}

}  // namespace kiln::cuda
