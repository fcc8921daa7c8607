#include "engine/siblings.h"

#include <ranges>

#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

constexpr size_t kChannelAxis = 1;

bool may_merge(const Graph& graph, const Node& node) {
  // So that each slice starts on 16 bytes.
  constexpr int64_t kFilterMultiple = 8;
  const auto* conv = node.op.as<Conv>();
  return conv != nullptr && conv->group == 1 && node.inputs.size() == Conv::kSkip &&
         graph.values[node.inputs[Conv::kBias]].constant &&
         graph.values[node.outputs[0]].shape[kChannelAxis] % kFilterMultiple == 0;
}

/// The positions of the convolutions that read each tensor, if there are several.
std::map<ValueId, std::vector<size_t>> find_shared_inputs(const Graph& graph) {
  std::map<ValueId, std::vector<size_t>> readers;
  // Each fully connected layer reads a reshape of its own.
  std::map<ValueId, ValueId> reshaped;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.op.as<Reshape>() != nullptr && graph.values[node.outputs[0]].name.empty())
      reshaped[node.outputs[0]] = node.inputs[0];
    if (!may_merge(graph, node)) continue;
    const ValueId data = node.inputs[Conv::kData];
    readers[reshaped.contains(data) ? reshaped[data] : data].push_back(i);
  }
  std::erase_if(readers, [](const auto& entry) { return entry.second.size() < 2; });
  return readers;
}

/// All that siblings must have in common.
std::string kind_of(const Graph& graph, const Node& conv, const Tensor& weights, Quantization rounding) {
  Shape filter = weights.shape();
  filter[0] = 1;
  std::string kind = fmt::format(
      "{} {} {} {} {} {} {}", to_string(graph.values[conv.inputs[Conv::kData]].shape), to_string(filter),
      to_string(weights.type()), to_string(graph.values[conv.inputs[Conv::kBias]].constant.type()),
      graph.values[conv.outputs[0]].half, rounding.scale, rounding.zero_point);
  for (const auto& [name, value] : conv.op.attributes())
    kind += fmt::format(" {}={}", name, to_string(value));
  return kind;
}

/// Orders the members so that the others lie outside a Concat that has some of them at one end.
void arrange_for(const Graph& graph, size_t concat, Siblings& group) {
  std::map<ValueId, Siblings::Member> others;
  for (const Siblings::Member& member : group.members) others[graph.nodes[member.node].outputs[0]] = member;
  const ValueIds& parts = graph.nodes[concat].inputs;
  const size_t first =
      std::ranges::find_if(parts, [&](ValueId id) { return others.contains(id); }) - parts.begin();
  std::vector<Siblings::Member> members;
  for (size_t i = first; i < parts.size() && others.contains(parts[i]); ++i)
    members.push_back(others.extract(parts[i]).mapped());

  const size_t length = members.size();
  const bool is_at_end = first + length == parts.size();
  if (!others.empty() && !is_at_end && first > 0) return;
  const auto rest = std::views::values(others);
  members.insert(is_at_end ? members.end() : members.begin(), rest.begin(), rest.end());
  group.members = std::move(members);
  group.run = {concat, first, is_at_end ? 0 : others.size(), length};
}

void find_runs(const Graph& graph, std::vector<Siblings>& groups) {
  std::map<ValueId, Siblings*> owners;
  for (Siblings& group : groups) {
    for (const Siblings::Member& member : group.members) owners[graph.nodes[member.node].outputs[0]] = &group;
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto* concat = node.op.as<Concat>();
    if (concat == nullptr ||
        normalize_axis(concat->axis, graph.values[node.outputs[0]].shape.size()) != kChannelAxis)
      continue;
    const auto part = std::ranges::find_if(
        node.inputs, [&](ValueId id) { return owners.contains(id) && !owners[id]->run; });
    if (part != node.inputs.end()) arrange_for(graph, i, *owners[*part]);
  }
}

/// What `pick` gives for each member, joined along the first axis.
template <class Pick>
Tensor stacked(const Siblings& group, const Pick& pick) {
  std::vector<Tensor> parts;
  for (const Siblings::Member& member : group.members) parts.push_back(pick(member));
  Shape shape = parts[0].shape();
  for (const Tensor& part : parts | std::views::drop(1)) shape[0] += part.shape()[0];
  Tensor whole(parts[0].type(), shape);
  Concat{0}.evaluate(parts, {&whole, 1});
  return whole;
}

class Merger {
 public:
  explicit Merger(BatchedGraph& lowered)
      : graph_(lowered.graph), shapes_(lowered.shapes), replacements_(graph_.nodes.size()) {
    for (size_t i = 0; i < replacements_.size(); ++i) replacements_[i] = {graph_.nodes[i]};
  }

  /// Returns the result of the convolution.
  ValueId merge(const Siblings& group) {
    const size_t first = std::ranges::min(group.members, {}, &Siblings::Member::node).node;
    std::vector<Node> nodes;
    Node conv = graph_.nodes[first];
    conv.inputs[Conv::kWeights] = add_weights(group, nodes);
    conv.inputs[Conv::kBias] = add_constant(stacked(group, [&](const Siblings::Member& member) {
      return graph_.values[graph_.nodes[member.node].inputs[Conv::kBias]].constant;
    }));
    const int64_t filters = graph_.values[conv.inputs[Conv::kBias]].shape[0];
    const ValueId result = conv.outputs[0] = add_like(conv.outputs[0], filters);
    conv.source_layers.clear();
    for (const Siblings::Member& member : group.members)
      std::ranges::copy(graph_.nodes[member.node].source_layers, std::back_inserter(conv.source_layers));
    nodes.push_back(conv);
    // The members' own roundings stay where they are, and then have nothing to do.
    if (group.rounding)
      nodes.push_back({conv.name, FakeQuantize{group.rounding}, {result}, {add_like(result, filters)}});

    const ValueId whole = nodes.back().outputs[0];
    int64_t start = 0;
    for (size_t i = 0; i < group.members.size(); ++i) {
      const Siblings::Member& member = group.members[i];
      if (group.run && i == group.run->first_member) widen_concat(*group.run, whole, start);
      nodes.push_back(as_slice(graph_.nodes[member.node], whole, start));
      replacements_[member.node].clear();
      start += member.weights.shape()[0];
    }
    replacements_[first] = std::move(nodes);
    return result;
  }

  /// Graph::remove_unused() would renumber the values, and drop the slices that only keep a name.
  void finish() && {
    std::vector<bool> is_used(graph_.values.size());
    for (const Port& port : graph_.outputs) is_used[port.value] = true;
    graph_.nodes.clear();
    for (std::vector<Node>& nodes : std::views::reverse(replacements_)) {
      for (Node& node : std::views::reverse(nodes)) {
        if (!is_used[node.outputs[0]] && node.op.as<Slice>() == nullptr) continue;
        for (const ValueId input : node.inputs) is_used[input] = true;
        graph_.nodes.push_back(std::move(node));
      }
    }
    std::ranges::reverse(graph_.nodes);
  }

 private:
  ValueId add_constant(Tensor tensor) {
    shapes_.emplace_back(tensor.shape().begin(), tensor.shape().end());
    return graph_.add_constant(std::move(tensor));
  }

  /// A nameless value with another size along one axis.
  ValueId add_like(ValueId model, int64_t size, size_t axis = kChannelAxis) {
    const ValueId id = graph_.add_value({});
    const Value& like = graph_.values[model];
    graph_.values[id] = {.type = like.type, .shape = like.shape, .half = like.half};
    shapes_.push_back(Extents(shapes_[model]));
    graph_.values[id].shape[axis] = size;
    shapes_[id][axis] = size;
    return id;
  }

  ValueId add_weights(const Siblings& group, std::vector<Node>& nodes) {
    using Member = Siblings::Member;
    const ValueId weights = add_constant(stacked(group, [](const Member& member) { return member.weights; }));
    if (!group.members[0].scales) return weights;
    const Tensor scales = stacked(group, [](const Member& member) { return member.scales.scales; });
    const Tensor zero_points = stacked(group, [](const Member& member) {
      const Tensor& given = member.scales.zero_points;
      return given ? given.converted(DataType::kInt8) : Tensor(DataType::kInt8, member.scales.scales.shape());
    });
    const Node& conv = graph_.nodes[group.members[0].node];
    nodes.push_back({conv.name,
                     Dequantize{0},
                     {weights, add_constant(scales), add_constant(zero_points)},
                     {add_like(conv.inputs[Conv::kWeights], scales.size(), 0)}});
    return nodes.back().outputs[0];
  }

  /// `node`, taking its result from the channels of `whole`.
  Node as_slice(Node node, ValueId whole, int64_t start) const {
    const Shape& shape = graph_.values[node.outputs[0]].shape;
    Slice slice = {.starts = Ints(shape.size()), .ends = shape, .steps = Ints(shape.size(), 1)};
    slice.starts[kChannelAxis] = start;
    slice.ends[kChannelAxis] += start;
    node.op = slice;
    node.inputs = {whole};
    return node;
  }

  /// `start` is where the run begins in `whole`.
  void widen_concat(const Siblings::Run& run, ValueId whole, int64_t start) {
    const Node& concat = graph_.nodes[run.concat];
    Node wide = concat;
    const auto first = wide.inputs.begin() + static_cast<int64_t>(run.first_input);
    wide.inputs.insert(wide.inputs.erase(first, first + static_cast<int64_t>(run.length)), whole);
    int64_t channels = 0;
    for (const ValueId part : wide.inputs) channels += graph_.values[part].shape[kChannelAxis];
    replacements_[run.concat] = {wide};
    if (channels == graph_.values[concat.outputs[0]].shape[kChannelAxis]) return;
    wide.outputs = {add_like(concat.outputs[0], channels)};
    replacements_[run.concat] = {wide, as_slice(concat, wide.outputs[0], start)};
  }

  Graph& graph_;
  std::vector<Extents>& shapes_;
  /// By node.
  std::vector<std::vector<Node>> replacements_;
};

}  // namespace

std::vector<Siblings> find_siblings(const BatchedGraph& lowered) {
  const Graph& graph = lowered.graph;
  const std::map<ValueId, std::vector<size_t>> shared = find_shared_inputs(graph);
  if (shared.empty()) return {};
  Graph stored = graph;
  const std::vector<Int8Storage> int8 = store_in_int8(stored);

  std::vector<Siblings> groups;
  for (const std::vector<size_t>& readers : std::views::values(shared)) {
    std::map<std::string, Siblings> kinds;
    for (const size_t position : readers) {
      const Node& node = graph.nodes[position];
      const ValueId weights = node.inputs[Conv::kWeights];
      const Tensor& contents = stored.values[weights].constant;
      if (!contents) continue;
      const Quantization rounding = int8[node.outputs[0]].quantization;
      Siblings& group = kinds[kind_of(graph, node, contents, rounding)];
      group.members.push_back({position, contents, int8[weights].filters});
      group.rounding = rounding;
    }
    for (Siblings& group : std::views::values(kinds)) {
      if (group.members.size() > 1) groups.push_back(std::move(group));
    }
  }
  find_runs(graph, groups);
  return groups;
}

ValueIds merge_siblings(BatchedGraph& lowered, std::span<const Siblings> groups) {
  Merger merger(lowered);
  ValueIds results;
  for (const Siblings& group : groups) results.push_back(merger.merge(group));
  std::move(merger).finish();
  return results;
}

}  // namespace kiln
