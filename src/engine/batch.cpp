// Operators know only plain sizes. The batch is traced by lowering the graph for a few batch sizes and
// comparing the results: they must be the same graph, and each size must be k or k times the batch.
#include "engine/batch.h"

#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "passes/passes.h"

namespace kiln {
namespace {

int64_t declared_batch(const Graph& graph) {
  return graph.inputs.empty() || graph.inputs[0].shape.empty() ? kOpenSize : graph.inputs[0].shape[0];
}

std::vector<Extents> fixed_shapes(const Graph& graph) {
  std::vector<Extents> shapes;
  for (const Value& value : graph.values) shapes.emplace_back(value.shape.begin(), value.shape.end());
  return shapes;
}

/// The rank if there is none.
size_t growing_axis(const Extents& shape) {
  return std::ranges::find_if_not(shape, &Extent::is_fixed) - shape.begin();
}

bool grows(const Extents& shape) { return growing_axis(shape) < shape.size(); }

Extent size_before(Extents shape, size_t axis) {
  shape.resize(axis);
  return product(shape);
}

bool has_window(const Op& op) {
  return op.as<Conv>() != nullptr || op.as<ConvTranspose>() != nullptr || op.as<Pool>() != nullptr;
}

void require_same_nodes(const Graph& a, const Graph& b) {
  if (a.nodes.size() != b.nodes.size() || a.values.size() != b.values.size()) {
    fail("its layers change with the batch");
  }
  for (size_t i = 0; i < a.nodes.size(); ++i) {
    const Node& x = a.nodes[i];
    const Node& y = b.nodes[i];
    constexpr Fields::Mode kMode = Fields::Mode::kSaveWithoutSizing;
    bool same = x.op.name() == y.op.name() && x.op.attributes(kMode) == y.op.attributes(kMode) &&
                x.inputs == y.inputs && x.outputs == y.outputs;
    for (const ValueId input : x.inputs)
      same = same && same_contents(a.values[input].constant, b.values[input].constant);
    if (!same) fail("{} changes with the batch", x.subject());
  }
  for (const Port& port : a.outputs) {
    if (!same_contents(a.values[port.value].constant, b.values[port.value].constant)) {
      fail("the output '{}' holds the batch size", port.name);
    }
  }
}

/// From a value's shape at two batch sizes. Only one axis may grow.
Extents extents_between(const Shape& a, int64_t batch_a, const Shape& b) {
  Extents shape(a.begin(), a.end());
  const size_t axis = std::ranges::mismatch(a, b).in1 - a.begin();
  if (axis < a.size()) shape[axis] = Extent(0, a[axis] / batch_a);
  return shape;
}

void require_shape(const Value& value, const Extents& shape, int64_t batch) {
  if (value.shape != at_batch(shape, batch))
    fail("the tensor '{}' does not grow in step with the batch", value.name);
}

/// A kernel is made for the largest batch, and a smaller one only cuts an axis short. That is wrong for an
/// operator that looks at positions along that axis of its first input.
bool may_cut_short(const BatchedGraph& traced, const Node& node, size_t axis) {
  const Shape& input = traced.graph.values[node.inputs[0]].shape;
  const Op& op = node.op;
  if (has_window(op)) return axis == 0;
  if (const auto* gather = op.as<Gather>()) return axis != normalize_axis(gather->axis, input.size());
  if (const auto* resize = op.as<Resize>()) {
    return !resize->taps(input, traced.graph.values[node.outputs[0]].shape, axis);
  }
  if (const auto* pad = op.as<Pad>()) {
    const auto [before, after] = pad->margins(input.size())[axis];
    return before == 0 && after == 0;
  }
  if (const auto* slice = op.as<Slice>()) {
    const Slice::Range range = slice->ranges(input)[axis];
    const int64_t last = range.start + range.step * (traced.shapes[node.outputs[0]][axis].at(1) - 1);
    return std::max(range.start, last) < traced.shapes[node.inputs[0]][axis].at(1);
  }
  return true;
}

bool works_along_growing_axis(const BatchedGraph& traced, const Node& node) {
  const TensorTypes types = traced.graph.types_of(node.inputs);
  for (size_t i = 0; i < types.size(); ++i) {
    const Extents& shape = traced.shapes[node.inputs[i]];
    if (grows(shape) && node.op.works_along(types, i, growing_axis(shape))) return true;
  }
  return false;
}

void require_any_batch_works(const BatchedGraph& traced) {
  for (const Node& node : traced.graph.nodes) {
    const Extents& input = traced.shapes[node.inputs[0]];
    const bool weights_grow =
        has_window(node.op) && node.inputs.size() > 1 && grows(traced.shapes[node.inputs[1]]);
    const bool works = grows(input)
                           ? may_cut_short(traced, node, growing_axis(input))
                           : node.op.as<Resize>() == nullptr || !grows(traced.shapes[node.outputs[0]]);
    if (weights_grow || !works || works_along_growing_axis(traced, node))
      fail("{} works across the samples", node.subject());
  }
}

/// Whether each sample still has one stretch of the growing axis to itself, in their order, after a node.
bool keeps_samples_apart(const BatchedGraph& traced, const Node& node) {
  const Extents& output = traced.shapes[node.outputs[0]];
  const size_t output_axis = growing_axis(output);
  bool reads_samples = false;
  for (const ValueId id : node.inputs) {
    const Extents& input = traced.shapes[id];
    if (!grows(input)) continue;
    reads_samples = true;
    if (!grows(output)) return false;
    const size_t axis = growing_axis(input);
    if (node.op.as<Reshape>() != nullptr) return size_before(input, axis) == size_before(output, output_axis);
    const auto* softmax = node.op.as<Softmax>();
    if (softmax != nullptr && normalize_axis(softmax->axis, input.size()) == axis) return false;
    if (input[axis] != output[output_axis]) return false;
  }
  return reads_samples || !grows(output) || node.op.as<Expand>() != nullptr;
}

void require_nodes_keep_samples_apart(const BatchedGraph& traced) {
  for (const Node& node : traced.graph.nodes) {
    if (!keeps_samples_apart(traced, node)) fail("{} does not keep the samples apart", node.subject());
  }
}

/// A model that was exported for one batch size says nothing about others, and may run at them and mix
/// samples up. It is trusted only if it provably gives each sample's results, one after the other.
void require_samples_apart(const BatchedGraph& traced) {
  require_nodes_keep_samples_apart(traced);
  for (const Port& port : traced.graph.outputs) {
    const Extents& shape = traced.shapes[port.value];
    if (shape.empty() || growing_axis(shape) != 0)
      fail("the output '{}' does not start with the batch", port.name);
  }
}

BatchedGraph trace(const Graph& graph, Graph largest, const std::vector<Shape>& input_shapes,
                   bool keep_fp16) {
  BatchedGraph traced = {std::move(largest), {}, Batching::kTraced, input_shapes[0][0]};
  // Batch 1 is no use for comparing graphs: an axis of size 1 broadcasts and squeezes.
  for (const int64_t batch : {2, 3}) {
    if (batch == traced.max_batch) continue;
    const Graph probe = lower(graph, with_batch(graph, input_shapes, batch), keep_fp16);
    require_same_nodes(traced.graph, probe);
    for (size_t id = 0; id < probe.values.size(); ++id) {
      const Value& value = traced.graph.values[id];
      if (id == traced.shapes.size()) {
        traced.shapes.push_back(extents_between(value.shape, traced.max_batch, probe.values[id].shape));
      }
      require_shape(value, traced.shapes[id], traced.max_batch);
      require_shape(probe.values[id], traced.shapes[id], batch);
    }
  }
  Graph single = graph;
  infer_shapes(single, with_batch(graph, input_shapes, 1));
  for (size_t i = 0; i < single.outputs.size(); ++i) {
    require_shape(single.values[single.outputs[i].value], traced.shapes[traced.graph.outputs[i].value], 1);
  }
  require_any_batch_works(traced);
  return traced;
}

BatchedGraph untraced(Graph lowered, Batching batching, int64_t batch, std::string note) {
  std::vector<Extents> shapes = fixed_shapes(lowered);
  return {std::move(lowered), std::move(shapes), batching, batch, std::move(note)};
}

/// For a model whose batch is fixed, and one of whose outputs has no first axis of 1 for each sample.
std::string stacking_note(const BatchedGraph& traced) {
  for (const Port& port : traced.graph.outputs) {
    const int64_t rows = traced.shapes[port.value][0].per_sample;
    if (rows == 1) continue;
    return fmt::format(
        "the output '{}' has no batch axis, so the samples follow each other along its first, with {} each",
        port.name, rows);
  }
  return {};
}

/// For a model that is right only for a batch of 1.
BatchedGraph lower_model_of_one_sample(const Graph& graph, const std::vector<Shape>& input_shapes,
                                       bool keep_fp16) {
  Graph single = lower(graph, with_batch(graph, input_shapes, 1), keep_fp16);
  try {
    const Graph open = with_open_batch(single, input_shapes);
    BatchedGraph traced = trace(open, lower(open, input_shapes, keep_fp16), input_shapes, keep_fp16);
    require_samples_apart(traced);
    traced.note = stacking_note(traced);
    return traced;
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput) throw;
    return untraced(
        std::move(single), Batching::kLooped, input_shapes[0][0],
        fmt::format("the model fixes its batch at 1, so the engine runs one sample after another ({})",
                    error.what()));
  }
}

}  // namespace

bool carries_batch(const Graph& graph, size_t input) {
  const Shape& declared = graph.inputs[input].shape;
  return !declared.empty() && (declared[0] == kOpenSize || declared[0] == declared_batch(graph));
}

std::vector<Shape> with_batch(const Graph& graph, std::vector<Shape> shapes, int64_t batch) {
  // An open axis whose size is not the first input's is something other than the batch.
  const int64_t old_batch = shapes.empty() || shapes[0].empty() ? 0 : shapes[0][0];
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (carries_batch(graph, i) && shapes[i][0] == old_batch) shapes[i][0] = batch;
  }
  return shapes;
}

BatchedGraph trace_separate_samples(const Graph& graph, const std::vector<Shape>& input_shapes) {
  BatchedGraph traced = trace(graph, lower(graph, input_shapes, false), input_shapes, false);
  require_nodes_keep_samples_apart(traced);
  return traced;
}

bool has_separate_samples(const BatchedGraph& lowered) {
  const auto keeps_apart = [&](const Node& node) { return keeps_samples_apart(lowered, node); };
  const auto starts_with_batch = [&](const Port& port) {
    const Extents& shape = lowered.shapes[port.value];
    return !shape.empty() && growing_axis(shape) == 0;
  };
  return lowered.batching == Batching::kTraced && std::ranges::all_of(lowered.graph.nodes, keeps_apart) &&
         std::ranges::all_of(lowered.graph.outputs, starts_with_batch);
}

BatchedGraph lower_for_batches(const Graph& graph, const std::vector<Shape>& input_shapes, bool keep_fp16) {
  const int64_t batch = !graph.inputs.empty() && carries_batch(graph, 0) ? input_shapes[0][0] : 1;
  if (batch <= 1) return untraced(lower(graph, input_shapes, keep_fp16), Batching::kFixed, 1, {});

  const int64_t declared = declared_batch(graph);
  std::optional<Graph> largest;
  std::string obstacle;
  try {
    largest = lower(graph, input_shapes, keep_fp16);
    BatchedGraph traced = trace(graph, *largest, input_shapes, keep_fp16);
    if (declared != kOpenSize) require_samples_apart(traced);
    return traced;
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput) throw;
    obstacle = error.what();
  }

  if (largest && declared == batch) return untraced(std::move(*largest), Batching::kFixed, batch, {});
  if (largest && declared == kOpenSize) {
    return untraced(
        std::move(*largest), Batching::kFixed, batch,
        fmt::format("each batch smaller than {} will need a plan of its own, because {}", batch, obstacle));
  }
  if (declared == batch) fail("{}", obstacle);
  if (declared > 1) {
    fail("the model is made for a batch of {} and cannot take {}: {}", declared, batch, obstacle);
  }
  return lower_model_of_one_sample(graph, input_shapes, keep_fp16);
}

}  // namespace kiln
