// The graph is planned once as it is and once with every group merged. Each group is then judged by the steps
// that it touches in either plan.
#include "engine/merging.h"

#include <numeric>

#include "engine/siblings.h"
#include "engine/views.h"
#include "graph/ops/quantization.h"

namespace kiln {
namespace {

/// Disjoint sets of values whose steps must be counted together.
class Regions {
 public:
  explicit Regions(size_t values) : parents_(values) { std::iota(parents_.begin(), parents_.end(), 0); }

  ValueId of(ValueId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  void join(ValueId a, ValueId b) { parents_[of(a)] = of(b); }

  /// A tensor goes with its views, whose copies it causes, and with the other results of its chain.
  void join_within(const Graph& graph, const Plan& plan) {
    for (const Node& node : graph.nodes) {
      if (is_view(node.op) || node.op.as<FakeQuantize>() != nullptr) join(node.outputs[0], node.inputs[0]);
    }
    for (const Step& step : plan.steps) {
      for (const Step& part : step.parts) join(part.outputs[0].value, step.outputs[0].value);
    }
  }

  std::vector<double> microseconds(const Plan& plan) {
    std::vector<double> sums(parents_.size());
    for (const Step& step : plan.steps) sums[of(step.outputs[0].value)] += step.microseconds;
    return sums;
  }

 private:
  ValueIds parents_;
};

std::vector<Siblings> keep_faster(std::vector<Siblings> groups, const BatchedGraph& apart,
                                  const Backend& backend) {
  // Estimates are too rough to trust a smaller gain.
  constexpr double kMostShare = 0.97;
  BatchedGraph merged = apart;
  const ValueIds results = merge_siblings(merged, groups);
  const Plan plan_apart = make_plan(apart, backend);
  const Plan plan_merged = make_plan(merged, backend);

  Regions regions(merged.shapes.size());
  regions.join_within(apart.graph, plan_apart);
  regions.join_within(merged.graph, plan_merged);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (const auto& run = groups[i].run) regions.join(apart.graph.nodes[run->concat].outputs[0], results[i]);
  }
  const std::vector<double> before = regions.microseconds(plan_apart);
  const std::vector<double> after = regions.microseconds(plan_merged);
  std::vector<Siblings> faster;
  for (size_t i = 0; i < groups.size(); ++i) {
    const ValueId region = regions.of(results[i]);
    if (after[region] < kMostShare * before[region]) faster.push_back(std::move(groups[i]));
  }
  return faster;
}

std::vector<MergedLayer> layers_of(const Graph& graph, const Siblings& group) {
  std::vector<MergedLayer> layers;
  for (const Siblings::Member& member : group.members) {
    const Node& node = graph.nodes[member.node];
    layers.push_back({node.name, node.source_layers, member.weights.shape()[0]});
  }
  return layers;
}

}  // namespace

MergedLayers merge_where_faster(BatchedGraph& lowered, const Backend& backend) {
  std::vector<Siblings> groups = find_siblings(lowered);
  if (!groups.empty()) groups = keep_faster(std::move(groups), lowered, backend);
  if (groups.empty()) return {};
  std::vector<std::vector<MergedLayer>> members;
  members.reserve(groups.size());
  for (const Siblings& group : groups) members.push_back(layers_of(lowered.graph, group));
  const ValueIds results = merge_siblings(lowered, groups);
  MergedLayers layers;
  for (size_t i = 0; i < groups.size(); ++i) layers[results[i]] = std::move(members[i]);
  return layers;
}

}  // namespace kiln
