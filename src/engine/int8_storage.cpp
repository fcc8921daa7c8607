#include "engine/int8_storage.h"

#include <numeric>

#include "engine/views.h"
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"

namespace kiln {
namespace {

bool gives_nonnegative(const Activation& activation) {
  using enum UnaryFunction;
  const UnaryFunction function = activation.function;
  return function == kRelu || function == kSigmoid || function == kHardSigmoid || function == kAbs ||
         (function == kClip && activation.alpha >= 0 && activation.beta >= 0);
}

/// A Dequantize's constant inputs as signed weights, if its scales go by filter.
std::optional<std::pair<Tensor, FilterScales>> as_filters(const Dequantize& op, Inputs inputs) {
  const Tensor& data = inputs[Dequantize::kData];
  std::vector<float> scales = to_vector<float>(inputs[Dequantize::kScale]);
  std::vector<int32_t> zero_points = to_vector<int32_t>(inputs[Dequantize::kZeroPoint]);
  if (scales.size() > 1 && normalize_axis(op.axis, data.shape().size()) != 0) return std::nullopt;
  const int64_t filters = data.shape()[0];
  scales.resize(filters, float{scales.at(0)});
  zero_points.resize(filters, int32_t{zero_points.at(0)});

  Tensor weights = data;
  if (data.type() == DataType::kUint8) {
    constexpr int kShift = 128;
    weights = Tensor(DataType::kInt8, data.shape());
    std::ranges::transform(data.values<uint8_t>(), weights.values<int8_t>().begin(),
                           [](uint8_t x) { return static_cast<int8_t>(x - kShift); });
    for (int32_t& zero_point : zero_points) zero_point -= kShift;
  }
  const bool is_symmetric = std::ranges::count(zero_points, 0) == filters;
  return {{weights,
           {make_tensor({filters}, scales), is_symmetric ? Tensor() : make_tensor({filters}, zero_points)}}};
}

class StorageChooser {
 public:
  explicit StorageChooser(Graph& graph)
      : graph_(graph),
        storage_(graph.values.size()),
        states_(graph.values.size()),
        stand_ins_(graph.values.size()) {
    std::iota(stand_ins_.begin(), stand_ins_.end(), 0);
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) ++states_[input].uses;
    }
    for (const Port& port : graph.outputs) ++states_[port.value].uses;
  }

  std::vector<Int8Storage> run() && {
    std::vector<Node> weights;
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for (ValueId& input : node.inputs) input = stand_ins_[input];
      if (node.op.as<Dequantize>() != nullptr) {
        weights.push_back(std::move(node));
      } else if (node.op.as<FakeQuantize>() != nullptr) {
        add_rounding(std::move(node));
      } else {
        add(std::move(node));
      }
    }
    for (Port& port : graph_.outputs) port.value = stand_ins_[port.value];
    for (const Node& node : graph_.nodes) {
      if (takes_int8_weights(node)) ++states_[node.inputs[Conv::kWeights]].int8_uses;
    }
    for (const Node& node : weights) make_constant(node);
    return std::move(storage_);
  }

 private:
  struct State {
    std::optional<size_t> producer;
    int64_t uses = 0;
    /// As the weights of a convolution that can run in INT8.
    int64_t int8_uses = 0;
    /// Whether its quantisation changes its numbers. If not, it only follows from its inputs'.
    bool is_rounded = false;
  };

  bool is_nonnegative(const Node& node) const {
    const Op& op = node.op;
    if (const auto* conv = op.as<Conv>())
      return gives_nonnegative(node.inputs.size() > Conv::kSkip ? conv->epilogue.after_skip
                                                                : conv->epilogue.activation);
    if (const auto* unary = op.as<Unary>()) return gives_nonnegative(unary->activation);
    const auto* binary = op.as<Binary>();
    if (binary != nullptr && !binary->activation.is_identity()) return gives_nonnegative(binary->activation);
    const bool keeps_sign = only_selects(op) || op.as<Pool>() != nullptr || op.as<Reduce>() != nullptr ||
                            op.as<Cast>() != nullptr ||
                            (binary != nullptr && (binary->function == BinaryFunction::kAdd ||
                                                   binary->function == BinaryFunction::kMul));
    return keeps_sign && is_float(graph_.values[node.inputs[0]].type) &&
           std::ranges::all_of(node.inputs, [&](ValueId id) { return storage_[id].is_nonnegative; });
  }

  void add(Node node) {
    Int8Storage& output = storage_[node.outputs[0]];
    output.is_nonnegative = is_nonnegative(node);
    const Quantization first = storage_[node.inputs[0]].quantization;
    const auto is_alike = [&](ValueId id) { return storage_[id].quantization == first; };
    if (only_selects(node.op) && std::ranges::all_of(node.inputs, is_alike)) output.quantization = first;
    states_[node.outputs[0]].producer = graph_.nodes.size();
    graph_.nodes.push_back(std::move(node));
  }

  void add_rounding(Node node) {
    const Quantization wanted = node.op.as<FakeQuantize>()->quantization;
    const ValueId input = node.inputs[0];
    const ValueId output = node.outputs[0];
    if (storage_[input].quantization == wanted || round_at_source(input, wanted)) {
      stand_ins_[output] = input;
      states_[input].uses += states_[output].uses - 1;
      return;
    }
    node.op = Cast{DataType::kFloat32};
    add(std::move(node));
    storage_[output].quantization = wanted;
    states_[output].is_rounded = true;
  }

  /// Has a value's producer round it, and those before that one as far as it makes no difference.
  bool round_at_source(ValueId id, Quantization wanted) {
    const auto is_free = [&](ValueId value) {
      return states_[value].producer && states_[value].uses == 1 && !states_[value].is_rounded;
    };
    // A view is its input's memory.
    const auto can_round = [&](ValueId value) {
      for (; is_free(value); value = graph_.nodes[*states_[value].producer].inputs[0]) {
        if (!is_view(graph_.nodes[*states_[value].producer].op)) return true;
      }
      return false;
    };
    if (!can_round(id)) return false;
    for (ValueIds pending = {id}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      storage_[value].quantization = wanted;
      states_[value].is_rounded = true;
      const Node& producer = graph_.nodes[*states_[value].producer];
      if (only_selects(producer.op))
        std::ranges::copy_if(producer.inputs, std::back_inserter(pending), can_round);
    }
    return true;
  }

  bool takes_int8_weights(const Node& node) const {
    return node.op.as<Conv>() != nullptr && storage_[node.inputs[Conv::kData]].quantization &&
           graph_.values[node.inputs[Conv::kBias]].constant;
  }

  void make_constant(const Node& dequantize) {
    const ValueId id = dequantize.outputs[0];
    Value& value = graph_.values[id];
    std::vector<Tensor> inputs;
    for (const ValueId input : dequantize.inputs) inputs.push_back(graph_.values[input].constant);
    if (states_[id].int8_uses == states_[id].uses) {
      if (auto filters = as_filters(*dequantize.op.as<Dequantize>(), inputs)) {
        std::tie(value.constant, storage_[id].filters) = std::move(*filters);
        return;
      }
    }
    value.constant =
        dequantize.op.evaluate(inputs)[0].converted(value.half ? DataType::kFloat16 : DataType::kFloat32);
  }

  Graph& graph_;
  std::vector<Int8Storage> storage_;
  std::vector<State> states_;
  /// By value: itself, or for a rounding's output the input that is now stored rounded.
  ValueIds stand_ins_;
};

}  // namespace

bool only_selects(const Op& op) {
  if (const auto* pool = op.as<Pool>()) return pool->kind == PoolKind::kMax;
  if (const auto* resize = op.as<Resize>())
    return resize->mode == ResizeMode::kNearest && !resize->extrapolates;
  return is_view(op) || op.as<Concat>() != nullptr;
}

std::vector<Int8Storage> store_in_int8(Graph& lowered) { return StorageChooser(lowered).run(); }

}  // namespace kiln
