#include "importers/darknet/layers.h"

#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "importers/darknet/heads.h"

namespace kiln::darknet {
namespace {

/// What Darknet trains with on a GPU, through cuDNN, and so what the weights were fitted to.
constexpr float kBatchNormEpsilon = 1e-5F;

/// Random weights in a residual branch are damped by this, or each shortcut would double the variance.
constexpr float kResidualDamping = 0.3F;

Activation read_activation(Section& section, std::string_view fallback) {
  const Option* option = section.find("activation");
  const std::optional<Activation> activation = find_activation(option != nullptr ? option->value : fallback);
  if (!activation) fail("its activation is not supported");
  return *activation;
}

ValueId activate(Network& network, const Activation& activation, ValueId x) {
  return activation.is_identity() ? x : network.add("activation", Unary{activation}, {x});
}

ValueId add_biases(Network& network, int64_t count) {
  return network.add_weights("biases", {count}, 0, 0.1F);
}

/// Random filters keep the variance of their input, given that an activation loses about half.
ValueId add_filters(Network& network, const Shape& shape, const Activation& activation) {
  const auto fan_in = static_cast<float>(element_count(std::span(shape).subspan(1)));
  const float variance = (activation.is_identity() ? 1.0F : 2.0F) / fan_in;
  return network.add_weights("weights", shape, 0, std::sqrt(3 * variance));
}

/// What a batch norm takes from the weights file after the biases. Empty unless the section has one.
ValueIds add_statistics(Section& section, Network& network, int64_t count) {
  if (!section.flag("batch_normalize") && !section.flag("cbn")) return {};
  return {network.add_weights("scales", {count}, 1, 0.1F), network.add_weights("means", {count}, 0, 0.1F),
          network.add_weights("variances", {count}, 1, 0.1F)};
}

/// A product with weights, and then the biases, alone or as part of a batch norm.
ValueId add_weighted(Network& network, const Op& op, ValueId x, ValueId filters, ValueId biases,
                     const ValueIds& statistics) {
  if (statistics.empty()) return network.add("", op, {x, filters, biases});
  const ValueId product = network.add("", op, {x, filters});
  return network.add("bn", BatchNorm{kBatchNormEpsilon},
                     {product, statistics[0], biases, statistics[1], statistics[2]});
}

Ints read_strides(Section& section) {
  const int64_t stride = section.integer("stride", 1);
  return {section.integer("stride_y", stride), section.integer("stride_x", stride)};
}

ValueId add_convolution(Section& section, Network& network) {
  const ValueId x = network.previous();
  const int64_t channels = network.shape_of(x)[1];
  const int64_t count = section.integer("filters", 1);
  const int64_t groups = section.integer("groups", 1);
  if (channels % groups != 0) fail("{} groups do not divide {} input channels", groups, channels);

  const int64_t size = section.integer("size", 1);
  const int64_t stated_dilation = section.integer("dilation", 1);
  const int64_t dilation = size == 1 ? 1 : stated_dilation;
  const int64_t stated_padding = section.integer("padding", 0, 0);
  const int64_t padding = section.flag("pad") ? size / 2 : stated_padding;
  // Darknet sizes the output as if there were no dilation, which is only right for a centred window.
  if (dilation > 1 && 2 * padding + 1 != size) fail("a dilation needs an odd size and pad=1");
  const Conv conv = {{read_strides(section), {dilation, dilation}, Ints(4, padding * dilation)}, groups};

  const Activation activation = read_activation(section, "logistic");
  const ValueId biases = add_biases(network, count);
  const ValueIds statistics = add_statistics(section, network, count);
  const ValueId filters = add_filters(network, {count, channels / groups, size, size}, activation);
  return activate(network, activation, add_weighted(network, conv, x, filters, biases, statistics));
}

/// Its output is [N, outputs, 1, 1], so that any layer can follow.
ValueId add_connected(Section& section, Network& network) {
  const ValueId x = network.add("flatten", Flatten{}, {network.previous()});
  const int64_t count = section.integer("output", 1);
  const Activation activation = read_activation(section, "logistic");
  const ValueId biases = add_biases(network, count);
  const ValueId filters = add_filters(network, {count, network.shape_of(x)[1]}, activation);
  const ValueIds statistics = add_statistics(section, network, count);
  const ValueId y =
      activate(network, activation, add_weighted(network, Linear{}, x, filters, biases, statistics));
  return network.add("unflatten", Unsqueeze{{2, 3}}, {y});
}

ValueId add_max_pool(Section& section, Network& network) {
  const int64_t size = section.integer("size", section.integer("stride", 1));
  const int64_t padding = section.integer("padding", size - 1, 0);
  const int64_t before = padding / 2;
  const int64_t after = padding - before;
  if (after >= size) fail("a padding of {} leaves windows of size {} with no pixel", padding, size);
  const Window window = {.strides = read_strides(section), .pads = {before, before, after, after}};
  return network.add("", Pool{PoolKind::kMax, {size, size}, window}, {network.previous()});
}

ValueId add_average_pool(Section& /*section*/, Network& network) {
  return network.add("", Reduce{.reduction = Reduction::kMean, .axes = {2, 3}}, {network.previous()});
}

ValueId add_route(Section& section, Network& network) {
  const int64_t groups = section.integer("groups", 1);
  const int64_t group = section.integer("group_id", 0, 0);
  if (group >= groups) fail("'group_id' is {}, but 'groups' is {}", group, groups);
  const Ints references = section.integers("layers");
  ValueIds parts;
  for (const int64_t reference : references) {
    ValueId part = network.layer(reference);
    const int64_t channels = network.shape_of(part)[1];
    if (channels % groups != 0) fail("{} groups do not divide {} channels", groups, channels);
    if (groups > 1) {
      const Slice slice = {{channels / groups * group}, {channels / groups * (group + 1)}, {1}};
      if (references.size() == 1) return network.add("", slice, {part});
      part = network.add(fmt::format("part_{}", parts.size()), slice, {part});
    }
    parts.push_back(part);
  }
  return network.add("", parts.size() == 1 ? Op(Unary{}) : Op(Concat{1}), parts);
}

/// Channels that the other layer lacks pass unchanged, and its extra ones are dropped.
ValueId fit_addend(Network& network, ValueId addend, const Shape& target, size_t index) {
  const Shape shape = network.shape_of(addend);
  if (shape[2] != target[2] || shape[3] != target[3]) {
    fail("it cannot add {} to {}: the sizes differ", to_string(shape), to_string(target));
  }
  if (shape[1] == target[1]) return addend;
  return network.add(fmt::format("fit_{}", index), Pad{.pads = {0, target[1] - shape[1]}, .axes = {1}},
                     {addend});
}

ValueId add_shortcut(Section& section, Network& network) {
  network.damp_previous_layer(kResidualDamping);
  const Ints references = section.integers("from");
  ValueId sum = network.previous();
  for (size_t i = 0; i < references.size(); ++i) {
    const ValueId addend = fit_addend(network, network.layer(references[i]), network.shape_of(sum), i);
    sum = network.add(i == 0 ? "" : fmt::format("add_{}", i), Binary{BinaryFunction::kAdd}, {sum, addend});
  }
  return activate(network, read_activation(section, "linear"), sum);
}

/// Multiplies the layer `from` by the previous one, which must have its shape but for the `shared_axes`.
ValueId add_gate(Section& section, Network& network, const Ints& shared_axes) {
  const ValueId gated = network.layer(section.integer("from", std::nullopt, -Section::kLargest));
  Shape expected = network.shape_of(gated);
  for (const int64_t axis : shared_axes) expected[axis] = 1;
  if (const Shape gate = network.shape_of(network.previous()); gate != expected) {
    fail("the layer before must be {}, but is {}", to_string(expected), to_string(gate));
  }
  const ValueId product = network.add("", Binary{BinaryFunction::kMul}, {gated, network.previous()});
  return activate(network, read_activation(section, "linear"), product);
}

ValueId add_sam(Section& section, Network& network) { return add_gate(section, network, {}); }

ValueId add_scale_channels(Section& section, Network& network) {
  return add_gate(section, network, section.flag("scale_wh") ? Ints{1} : Ints{2, 3});
}

ValueId add_upsample(Section& section, Network& network) {
  const auto stride = static_cast<double>(section.integer("stride", 2));
  const Resize resize = {.scales = {1, 1, stride, stride},
                         .coordinates = CoordinateMode::kAsymmetric,
                         .nearest_mode = NearestMode::kFloor};
  const ValueId y = network.add("", resize, {network.previous()});
  const double scale = section.real("scale", 1);
  return scale == 1 ? y : network.add("scale", Binary{BinaryFunction::kMul}, {y, network.add_scalar(scale)});
}

ValueId add_reorg(Section& section, Network& network) {
  return network.add("", Reorg{section.integer("stride", 1)}, {network.previous()});
}

ValueId add_softmax(Section& section, Network& network) {
  ValueId x = network.previous();
  if (const double temperature = section.real("temperature", 1); temperature != 1) {
    if (temperature <= 0) fail("'temperature' is {}, but must be above 0", temperature);
    x = network.add("temperature", Binary{BinaryFunction::kMul}, {x, network.add_scalar(1 / temperature)});
  }
  const int64_t groups = section.integer("groups", 1);
  if (groups == 1) return network.add("", Softmax{.axis = 1, .flatten = true}, {x});
  const ValueId rows = network.add("groups", Reshape{{0, groups, -1}}, {x});
  return network.add_reshape_like("reshape", network.add("", Softmax{}, {rows}), x);
}

ValueId add_activation(Section& section, Network& network) {
  return network.add("", Unary{read_activation(section, "linear")}, {network.previous()});
}

ValueId add_identity(Section& /*section*/, Network& network) {
  return network.add("", Unary{}, {network.previous()});
}

constexpr LayerKind kLayerKinds[] = {
    {"activation", "", "activation", add_activation},
    {"avgpool", "avg", "avgpool", add_average_pool},
    {"connected", "conn", "connected", add_connected},
    {"convolutional", "conv", "conv", add_convolution},
    {"cost", "", "cost", add_identity},
    {"dropout", "", "dropout", add_identity},
    {"maxpool", "max", "maxpool", add_max_pool},
    {"region", "", "region", add_region},
    {"reorg", "", "reorg", add_reorg},
    {"route", "", "route", add_route},
    {"sam", "", "sam", add_sam},
    {"scale_channels", "", "scale_channels", add_scale_channels},
    {"shortcut", "", "shortcut", add_shortcut},
    {"softmax", "soft", "softmax", add_softmax},
    {"upsample", "", "upsample", add_upsample},
    {"yolo", "", "yolo", add_yolo},
};

}  // namespace

const LayerKind* find_layer_kind(std::string_view type) {
  for (const LayerKind& kind : kLayerKinds) {
    if (type == kind.type || (type == kind.alias && !type.empty())) return &kind;
  }
  return nullptr;
}

std::optional<Activation> find_activation(std::string_view name) {
  using enum UnaryFunction;
  static constexpr std::pair<std::string_view, Activation> kActivations[] = {
      {"elu", {kElu, 1}},
      {"hardtan", {kClip, -1, 1}},
      {"leaky", {kLeakyRelu, 0.1F}},
      {"linear", {kIdentity}},
      {"logistic", {kSigmoid}},
      {"mish", {kMish}},
      {"relie", {kLeakyRelu, 0.01F}},
      {"relu", {kRelu}},
      {"relu6", {kClip, 0, 6}},
      {"swish", {kSilu}},
      {"tanh", {kTanh}},
  };
  for (const auto& [known, activation] : kActivations) {
    if (name == known) return activation;
  }
  return std::nullopt;
}

}  // namespace kiln::darknet
