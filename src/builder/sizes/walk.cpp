#include "builder/sizes/walk.h"

#include <fmt/format.h>

#include <ranges>

#include "builder/sizes/numbers.h"
#include "builder/sizes/rules.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"

namespace kiln::sizes {
namespace {

constexpr size_t kMostNamedConstants = 3;
constexpr int64_t kMostColours = 4;

/// Marks the values whose contents some parameter depends on.
std::vector<bool> find_shape_arithmetic(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (const Parameter& parameter : node.parameters) needed[parameter.value] = true;
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed[id]; })) continue;
    for (const ValueId id : node.outputs) needed[id] = true;
    if (node.op.as<ShapeOf>() != nullptr) continue;
    for (const ValueId id : node.inputs) needed[id] = true;
  }
  return needed;
}

template <class... Ops>
bool is_any_of(const Op& op) {
  return ((op.as<Ops>() != nullptr) || ...);
}

Tensor sources_of(const Trace& trace) {
  return trace.sources ? trace.sources : Tensor(DataType::kInt64, trace.shape());
}

Origins all_of(const Tensor& sources) {
  Origins all = 0;
  if (sources) {
    for (const Origins source : sources.values<int64_t>()) all |= source;
  }
  return all;
}

/// An axis of the given sizes: the rule's own if it has them, else one factor with the same origins.
Axis settled(const Axis& axis, int64_t declared, int64_t size, Origins otherwise) {
  if (axis.declared() == declared && axis.size() == size) return axis;
  Axis result = axis.resized(declared, size);
  if (axis.origins() == 0 && declared != size) result.factors[0].origins = otherwise;
  return result;
}

/// Whether channels were flattened with a map of one cell, which now has more. A classifier means that as a
/// squeeze, and its scores would silently become several for each class.
bool hides_grown_map(const Axis& axis) {
  const auto is_one_cell = [](const Factor& factor) { return factor.origins == 0 || factor.declared == 1; };
  return axis.declared() > 1 && axis.size() != axis.declared() &&
         std::ranges::all_of(axis.factors, is_one_cell);
}

bool is_batch(const Factor& factor) { return factor.origins != 0; }

/// These formats are written by hand, and define what each number means at every size.
bool has_literal_format(const Graph& graph) {
  const auto format = graph.metadata.find("format");
  return format != graph.metadata.end() && (format->second == "caffe" || format->second == "darknet");
}

}  // namespace

Shape Trace::shape() const {
  Shape result;
  for (const Axis& axis : axes) result.push_back(axis.size());
  return result;
}

Shape Trace::declared_shape() const {
  Shape result;
  for (const Axis& axis : axes) result.push_back(axis.declared());
  return result;
}

Walk::Walk(const Graph& graph, const Graph& declared, Change change)
    : graph_(graph),
      declared_(declared),
      change_(change),
      is_literal_(change == Change::kSizes && has_literal_format(graph)),
      traces_(graph.values.size()),
      is_shape_arithmetic_(find_shape_arithmetic(graph)) {}

std::vector<Edit> Walk::run(const std::vector<Shape>& shapes) {
  start(shapes);
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    with_subject(graph_.nodes[i].subject(), [&] { visit(i); });
    if (has_uneven_same_padding_ && !padding_doubt_.empty()) fail("{}", padding_doubt_);
  }
  if (!doubts_.empty()) fail("{}", doubts_.begin()->second);
  check_outputs();
  return std::move(edits_);
}

void Walk::start(const std::vector<Shape>& shapes) {
  for (ValueId id = 0; id < graph_.values.size(); ++id) {
    const Value& value = graph_.values[id];
    if (!value.constant) continue;
    traces_[id] = {.type = value.type, .contents = value.constant};
    for (const int64_t size : value.shape) traces_[id].axes.push_back(Axis::fixed(size));
    if (value.constant.size() > 1) traces_[id].constants = {id};
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Port& port = graph_.inputs[i];
    with_subject(fmt::format("input '{}'", port.name), [&] { element_count(shapes[i]); });
    Trace& trace = traces_[port.value] = {.type = compute_type(port.type), .reads_data = true};
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      Factor factor = {declared_.values[port.value].shape[axis], shapes[i][axis]};
      if (factor.declared != factor.size) {
        factor.origins = Origins{1} << axis;
        factor.is_untouched = true;
        sightings_[{shapes[i].size(), factor.declared}].push_back({axis, factor});
      }
      trace.axes.push_back({{factor}});
    }
  }
}

/// What the outputs take over from the inputs, whatever their shapes.
Trace Walk::inherited(const Node& node) const {
  Trace trace;
  if (node.op.as<ShapeOf>() != nullptr) return {.reads_sizes = traces_[node.inputs[0]].origins()};
  for (const ValueId id : node.uses()) trace.reads_sizes |= traces_[id].reads_sizes;
  for (const ValueId id : node.inputs) {
    const Trace& input = traces_[id];
    trace.reads_data |= input.reads_data;
    trace.is_feature |= input.is_feature;
    for (const ValueId constant : input.constants) {
      if (trace.constants.size() < kMostNamedConstants) trace.constants.insert(constant);
    }
  }
  if (trace.reads_data) trace.constants.clear();
  trace.is_feature |= is_any_of<Conv, ConvTranspose, Linear, MatMul>(node.op);
  return trace;
}

void Walk::visit(size_t index) {
  const Node& node = graph_.nodes[index];
  Step step(*this, index);
  std::vector<Axes> axes = follow(step);
  const TensorTypes types = step.infer();
  axes.resize(types.size());

  Origins origins = 0;
  for (const ValueId id : node.uses()) origins |= traces_[id].origins() | traces_[id].reads_sizes;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Shape& declared = step.declared_output(i);
    if (types.size() != node.outputs.size() || types[i].shape.size() != declared.size())
      fail("its output has another number of axes at this size");
    Trace trace = inherited(node);
    trace.type = types[i].type;
    trace.holds_positions = gives_positions(step, trace.type);
    trace.terms = summed_terms(step);
    axes[i].resize(declared.size());
    for (size_t position = 0; position < declared.size(); ++position) {
      const Axis& axis = trace.axes.emplace_back(
          settled(axes[i][position], declared[position], types[i].shape[position], origins));
      if (axis.origins() == 0 || !axis.assumptions().empty()) continue;
      const Factor whole = {.declared = axis.declared(),
                            .size = axis.size(),
                            .origins = axis.origins(),
                            .is_untouched = axis.factors.size() == 1 && axis.factors[0].is_untouched};
      sightings_[{declared.size(), whole.declared}].push_back({position, whole});
    }
    traces_[node.outputs[i]] = std::move(trace);
  }
  if (is_shape_arithmetic_[node.outputs[0]] || computes_scales(node)) run_shape_arithmetic(node, step.op());
  if (change_ == Change::kBatch) require_samples_apart(node);
}

/// Exporters often cast a frozen size, or take its root, before they divide by it.
bool Walk::computes_scales(const Node& node) const {
  const auto is_scale = [&](ValueId id) {
    return traces_[id].is_baked() && element_count(traces_[id].shape()) <= kMostScales;
  };
  return is_any_of<Binary, Cast, Concat, Reshape, Squeeze, Unary, Unsqueeze>(node.op) &&
         std::ranges::all_of(node.inputs, is_scale) && is_scale(node.outputs[0]);
}

void Walk::run_shape_arithmetic(const Node& node, const Op& op) {
  std::vector<Tensor> contents;
  std::vector<Tensor> sources;
  if (const auto* shape_of = op.as<ShapeOf>()) {
    const Trace& measured = traces_[node.inputs[0]];
    Ints origins;
    for (const Axis& axis : measured.axes) origins.push_back(kMeasured | axis.origins());
    contents = {shape_of->sizes(measured.shape())};
    sources = {shape_of->sizes(origins)};
  } else {
    Origins all = 0;
    for (const ValueId id : node.uses()) {
      if (!traces_[id].contents) return;
      all |= all_of(traces_[id].sources);
    }
    for (const ValueId id : node.inputs) {
      contents.push_back(traces_[id].contents);
      sources.push_back(sources_of(traces_[id]));
    }
    if (op.as<Gather>() != nullptr) sources[1] = contents[1];
    contents = op.evaluate(contents);
    if (is_any_of<Concat, Expand, Flatten, Gather, Reshape, Slice, Split, Squeeze, Transpose, Unsqueeze>(
            op)) {
      sources = op.evaluate(sources);
    } else if (is_any_of<Binary, Cast, Unary, Where>(op)) {
      Tensor combined = sources[0];
      for (const Tensor& source : sources)
        combined = Op(Binary{BinaryFunction::kMax}).evaluate(std::vector{combined, source})[0];
      sources = {combined};
    } else {
      sources.clear();
      for (const Tensor& output : contents)
        sources.push_back(make_tensor(output.shape(), Ints(output.size(), all)));
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Trace& trace = traces_[node.outputs[i]];
    trace.contents = contents[i];
    trace.sources = sources[i];
    trace.reads_sizes = (all_of(sources[i]) & ~kMeasured) | trace.origins();
  }
}

void Walk::require_samples_apart(const Node& node) const {
  const auto has_batch = [&](ValueId id) { return traces_[id].origins() != 0; };
  if (node.op.as<ShapeOf>() != nullptr) return;
  for (const ValueId id : node.outputs) {
    if (!has_batch(id) && std::ranges::none_of(node.inputs, has_batch)) continue;
    const std::vector<Factor> factors = flattened(traces_[id].axes).factors;
    if (std::ranges::count_if(factors, is_batch) != 1 || std::ranges::none_of(factors, &Factor::is_untouched))
      fail("it does not keep the samples apart");
  }
  for (const ValueId id : node.inputs) {
    if (has_batch(node.outputs[0]) && !has_batch(id) && traces_[id].reads_sizes != 0)
      fail("it computes with the number of samples");
  }
}

void Walk::check_outputs() const {
  for (const Port& port : graph_.outputs) {
    const Trace& trace = traces_[port.value];
    if (change_ == Change::kBatch) {
      if (trace.origins() == 0 || trace.axes[0].origins() == 0 || !is_batch(flattened(trace.axes).factors[0]))
        fail("the output '{}' does not start with the batch", port.name);
    } else if (trace.is_baked() && !trace.constants.empty()) {
      fail("the output '{}' is {}, which may hold for the model's own size alone", port.name,
           describe_constants(trace));
    } else if (const auto axis = std::ranges::find_if(trace.axes, hides_grown_map);
               axis != trace.axes.end()) {
      fail("the output '{}' is made for {} features, and this size gives {}", port.name,
           axis->describe(&Factor::declared), axis->describe(&Factor::size));
    }
  }
}

std::string Walk::describe_constants(const Trace& trace) const {
  std::vector<std::string> items;
  int64_t stored = 0;
  for (const ValueId id : trace.constants) {
    const Value& value = graph_.values[id];
    stored += value.constant.size();
    items.push_back(value.name.empty() ? to_string(value.shape)
                                       : fmt::format("'{}' ({})", value.name, to_string(value.shape)));
  }
  std::string text = fmt::format("the constant{} {}", items.size() > 1 ? "s" : "", fmt::join(items, ", "));
  if (stored >= element_count(trace.shape())) return text;
  return fmt::format("a fixed {} tensor that is computed from {}", to_string(trace.shape()), text);
}

std::string_view Walk::unit(Origins origins) const {
  if (change_ == Change::kBatch) return "samples";
  const Shape& image = declared_.values[graph_.inputs[0].value].shape;
  if (image.size() != 4) return "positions";
  const Origins height = Origins{1} << (image[1] > kMostColours && image[3] <= kMostColours ? 1 : 2);
  return origins == height ? "rows" : origins == 2 * height ? "columns" : "positions";
}

}  // namespace kiln::sizes
