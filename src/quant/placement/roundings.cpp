// Each reader of a tensor has a wish, which follows from what becomes of its own result. A tensor that nobody
// needs exact is rounded by its producer; any other is stored exact, with one rounded copy if need be.
#include "quant/placement/roundings.h"

#include <numeric>

#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

enum class Wish {
  kExact,
  /// Reads the value as it is stored.
  kEither,
  /// The same, but has it rounded unless that takes a copy.
  kRatherRounded,
  kRounded,
  /// Reads only the shape.
  kNone,
};

bool is_average(const Op& op) {
  const auto* reduce = op.as<Reduce>();
  const auto* pool = op.as<Pool>();
  return (pool != nullptr && pool->kind != PoolKind::kMax) ||
         (reduce != nullptr && reduce->reduction == Reduction::kMean);
}

class RoundingChooser {
 public:
  RoundingChooser(const Graph& graph, std::span<const float> scales, std::span<const LayerKind> layers,
                  const std::vector<bool>& is_pinned)
      : graph_(graph),
        scales_(scales),
        layers_(layers),
        is_pinned_(is_pinned),
        states_(graph.values.size()),
        leaders_(graph.values.size()),
        shared_scales_(graph.values.size()),
        wishes_(graph.nodes.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  Roundings run() && {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) note_producer(i);
    for (const Port& port : graph_.outputs) {
      ++states_[port.value].uses;
      states_[port.value].is_needed_exact = true;
    }
    for (size_t i = graph_.nodes.size(); i-- > 0;) note_wishes(i);
    return grant_wishes();
  }

 private:
  struct State {
    std::optional<size_t> producer;
    int64_t uses = 0;
    /// Whether an INT8 layer made it, with at most activations, sums, pooling and moves since.
    bool follows_int8 = false;
    bool is_needed_exact = false;
    bool is_wished_rounded = false;
    /// For the sole input of an activation, which its producer will apply: that one's result.
    std::optional<ValueId> activated;

    bool is_stored_rounded() const { return is_wished_rounded && !is_needed_exact; }
  };

  bool is_residual_sum(const Node& node) const {
    const auto* binary = node.op.as<Binary>();
    if (binary == nullptr || binary->function != BinaryFunction::kAdd) return false;
    const Value& left = graph_.values[node.inputs[0]];
    const Value& right = graph_.values[node.inputs[1]];
    return is_float(left.type) && !left.constant && !right.constant && left.shape == right.shape;
  }

  void note_producer(size_t index) {
    const Node& node = graph_.nodes[index];
    const bool carries = moves_numbers(graph_, node) || is_residual_sum(node) || is_average(node.op) ||
                         node.op.as<Unary>() != nullptr;
    bool follows_int8 = layers_[index] == LayerKind::kInt8;
    for (const ValueId input : node.inputs) {
      if (node.op.as<ShapeOf>() == nullptr) ++states_[input].uses;
      follows_int8 = follows_int8 || (carries && states_[input].follows_int8);
    }
    for (const ValueId output : node.outputs) states_[output] = {index, 0, follows_int8};
  }

  /// The layer that could add a skip to `id` in its epilogue, as the rule fuse_skip would have it.
  std::optional<size_t> layer_ending_in(ValueId id) const {
    const auto sole_producer = [&](ValueId value) {
      return states_[value].uses == 1 ? states_[value].producer : std::nullopt;
    };
    std::optional<size_t> index = sole_producer(id);
    if (index && graph_.nodes[*index].op.as<Unary>() != nullptr)
      index = sole_producer(graph_.nodes[*index].inputs[0]);
    return index && layers_[*index] != LayerKind::kOther ? index : std::nullopt;
  }

  /// Of an operator that computes in floats, whatever it reads and writes.
  Wish wish_of_carrier(const Node& node, ValueId input) const {
    if (scales_[input] == 0) return Wish::kExact;
    const State& result = states_[states_[node.outputs[0]].activated.value_or(node.outputs[0])];
    return result.is_stored_rounded() && states_[input].follows_int8 ? Wish::kRatherRounded : Wish::kEither;
  }

  std::vector<Wish> wishes_of_sum(const Node& sum) const {
    const std::array layers = {layer_ending_in(sum.inputs[0]), layer_ending_in(sum.inputs[1])};
    const auto weights = [&](size_t side) {
      if (!layers[side]) return int64_t{0};
      return graph_.values[graph_.nodes[*layers[side]].inputs[Conv::kWeights]].constant.size();
    };
    std::vector wishes = {wish_of_carrier(sum, sum.inputs[0]), wish_of_carrier(sum, sum.inputs[1])};
    const size_t fused = weights(1) > weights(0) ? 1 : 0;
    if (const std::optional<size_t> layer = layers[fused]) {
      wishes[fused] = Wish::kExact;
      if (layers_[*layer] != LayerKind::kInt8) wishes[1 - fused] = Wish::kExact;
    }
    return wishes;
  }

  /// Whether a node moves numbers that are only wanted rounded, which they may then be already.
  bool passes_rounding_on(const Node& node) const {
    const auto is_rounded = [&](ValueId id) { return states_[id].is_stored_rounded(); };
    const auto is_unread = [&](ValueId id) { return states_[id].uses == 0; };
    return moves_numbers(graph_, node) && std::ranges::any_of(node.outputs, is_rounded) &&
           std::ranges::all_of(node.outputs, [&](ValueId id) { return is_rounded(id) || is_unread(id); });
  }

  std::vector<Wish> wishes_of(size_t index) const {
    const Node& node = graph_.nodes[index];
    std::vector<Wish> wishes(node.inputs.size(), Wish::kExact);
    if (node.op.as<ShapeOf>() != nullptr) return {Wish::kNone};
    if (is_pinned_[index]) return wishes;
    if (is_residual_sum(node)) return wishes_of_sum(node);
    if (is_average(node.op)) return {wish_of_carrier(node, node.inputs[0])};
    if (layers_[index] == LayerKind::kInt8) wishes[Conv::kData] = Wish::kRounded;
    if (passes_rounding_on(node)) std::ranges::fill(wishes, Wish::kRounded);
    return wishes;
  }

  void note_wishes(size_t index) {
    const Node& node = graph_.nodes[index];
    const std::vector<Wish>& wishes = wishes_[index] = wishes_of(index);
    for (size_t i = 0; i < wishes.size(); ++i) {
      State& input = states_[node.inputs[i]];
      if (wishes[i] == Wish::kExact) input.is_needed_exact = true;
      if (wishes[i] == Wish::kRounded || wishes[i] == Wish::kRatherRounded) input.is_wished_rounded = true;
      if (node.op.as<Unary>() != nullptr && input.uses == 1) input.activated = node.outputs[0];
    }
  }

  bool is_rounded_move(size_t index) const {
    return layers_[index] == LayerKind::kOther && !wishes_[index].empty() &&
           wishes_[index][0] == Wish::kRounded;
  }

  ValueId leader_of(ValueId id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  void join(ValueId a, ValueId b) {
    const float larger = std::max(shared_scales_[leader_of(a)], shared_scales_[leader_of(b)]);
    leaders_[leader_of(a)] = leader_of(b);
    shared_scales_[leader_of(b)] = larger;
  }

  /// Whether one scale for both would cost the readers of either over two bits, which is worth a copy.
  bool are_far_apart(ValueId a, ValueId b) {
    constexpr float kMostCoarsening = 4;
    const auto [finer, coarser] = std::minmax(shared_scales_[leader_of(a)], shared_scales_[leader_of(b)]);
    return finer > 0 && coarser > kMostCoarsening * finer;
  }

  /// Values that are moved into one another share the largest scale that any arithmetic on them needs. Only a
  /// concatenation can take a part with another scale, as a requantised copy.
  void share_scales() {
    std::vector<const Node*> concatenations;
    // Backwards, so that a concatenation's scale is known before its parts are held against it.
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      if (!is_rounded_move(index)) continue;
      const Node& node = graph_.nodes[index];
      if (node.op.as<Concat>() != nullptr) {
        concatenations.push_back(&node);
      } else {
        for (const ValueId output : node.outputs) join(output, node.inputs[0]);
      }
    }
    for (const Node* node : concatenations) {
      for (const ValueId part : node->inputs) {
        if (!are_far_apart(part, node->outputs[0])) join(part, node->outputs[0]);
      }
    }
  }

  Roundings grant_wishes() {
    Roundings roundings = {std::vector<float>(states_.size()), {}};
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      std::vector<bool>& reads_rounded = roundings.reads_rounded.emplace_back();
      for (const Wish wish : wishes_[index]) {
        const ValueId input = graph_.nodes[index].inputs[reads_rounded.size()];
        reads_rounded.push_back(wish == Wish::kRounded ||
                                (wish != Wish::kNone && states_[input].is_stored_rounded()));
        if (!reads_rounded.back()) continue;
        roundings.scales[input] = 1;
        if (!is_rounded_move(index)) shared_scales_[input] = scales_[input];
      }
    }
    share_scales();
    for (ValueId id = 0; id < std::ssize(states_); ++id) {
      if (roundings.scales[id] != 0) roundings.scales[id] = shared_scales_[leader_of(id)];
    }
    return roundings;
  }

  const Graph& graph_;
  std::span<const float> scales_;
  std::span<const LayerKind> layers_;
  const std::vector<bool>& is_pinned_;
  std::vector<State> states_;
  /// By value: a forest of the sets that share a scale.
  ValueIds leaders_;
  /// By leader: the largest scale that arithmetic on its set needs, or 0.
  std::vector<float> shared_scales_;
  /// By node, then by input.
  std::vector<std::vector<Wish>> wishes_;
};

}  // namespace

Roundings choose_roundings(const Graph& graph, std::span<const float> scales,
                           std::span<const LayerKind> layers, const std::vector<bool>& is_pinned) {
  return RoundingChooser(graph, scales, layers, is_pinned).run();
}

}  // namespace kiln
