#include "builder/precisions.h"

#include "base/log.h"
#include "graph/ops/quantization.h"
#include "passes/passes.h"
#include "quant/placement/layers.h"
#include "quant/placement/placement.h"

namespace kiln {
namespace {

/// The nodes that BuildOptions::layer_precisions names: all, or those that it gives the precision `only`.
std::set<size_t> pinned_nodes(const SimplifiedModel& model, const BuildOptions& options,
                              std::optional<Precision> only = {}) {
  std::set<size_t> pinned;
  for (const auto& entry : options.layer_precisions) {
    if (entry.second == Precision::kInt8) {
      fail(Fault::kCaller, "--layer-precision {}=int8: a layer can only be raised, to fp16 or fp32",
           entry.first);
    }
    if (entry.second == Precision::kFp16 && options.precision != Precision::kInt8) {
      fail(Fault::kCaller,
           "--layer-precision {}=fp16: a layer can only be raised to fp32; build with --precision fp16, and "
           "raise those that need it",
           entry.first);
    }
    if (only && entry.second != only) continue;
    pinned.merge(
        with_subject("--layer-precision", [&] { return model.names.find_nodes(model.graph, entry.first); }));
  }
  return pinned;
}

/// The layers that stay in floating point although neither the table nor a pin asks for it.
std::set<std::string> unsuitable_layers(const Graph& graph, const Calibration& calibration) {
  const std::vector<LayerKind> kinds =
      classify_layers(graph, find_scales(graph, calibration), {}, std::vector<bool>(graph.nodes.size()));
  std::set<std::string> names;
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] == LayerKind::kKept) names.insert(graph.nodes[i].name);
  }
  return names;
}

/// A model's own rounding is part of what it computes, so no pin undoes it.
void warn_of_pinned_int8(const Graph& graph, const std::set<size_t>& pinned) {
  for (const size_t position : pinned) {
    const Node& node = graph.nodes[position];
    if (has_int8_weights(graph, node))
      log_warning("--layer-precision: {} stays INT8, since the model itself quantises it", node.subject());
  }
}

}  // namespace

bool has_quantization(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.as<FakeQuantize>() != nullptr || node.op.as<Quantize>() != nullptr ||
           node.op.as<Dequantize>() != nullptr;
  });
}

bool has_int8_weights(const Graph& graph, const Node& node) {
  return std::ranges::any_of(graph.nodes, [&](const Node& source) {
    return source.op.as<Dequantize>() != nullptr && graph.values[source.inputs[Dequantize::kData]].constant &&
           node.inputs.size() > 1 && node.inputs[1] == source.outputs[0];
  });
}

void check_source_of_scales(const Graph& model, const BuildOptions& options, bool has_data) {
  const bool is_calibrated = has_data || !options.calibration_table.empty();
  if (is_calibrated && has_quantization(model)) {
    fail(
        "the model has its own scales, in QuantizeLinear and DequantizeLinear, so it takes no calibration; "
        "build it without --calib and --data, and it runs as INT8");
  }
  const bool is_int8 = options.precision == Precision::kInt8;
  if (is_calibrated && !is_int8)
    fail(Fault::kCaller, "{} is for INT8; add --precision int8", has_data ? "--data" : "--calib");
  if (is_int8 && !is_calibrated && !has_quantization(model)) {
    fail(Fault::kCaller,
         "INT8 needs scales, and the model has none; give a table with --calib TABLE, or let 'kiln build' "
         "measure them with --data IMAGES_OR_NPY");
  }
}

void check_pins(const SimplifiedModel& model, const BuildOptions& options) { pinned_nodes(model, options); }

void check_float_layers(const SimplifiedModel& model, const std::set<std::string>& names,
                        const std::filesystem::path& table) {
  const std::vector<Node>& nodes = model.graph.nodes;
  std::set<std::string> layers;
  for (const Node& node : nodes) {
    if (is_weighted_layer(model.graph, node)) layers.insert(node.name);
  }
  for (const std::string& name : names) {
    if (layers.contains(name)) continue;
    std::string cause = fmt::format("'{}' is no convolution or fully connected layer", name);
    try {
      for (const size_t position : model.names.find_nodes(model.graph, name)) {
        if (layers.contains(nodes[position].name))
          cause = fmt::format("the layer of '{}' is called '{}'", name, nodes[position].name);
      }
    } catch (const Error& error) {
      cause = error.what();
    }
    log_warning("{}: ignoring a kiln:float line: {}", table.string(), cause);
  }
}

Int8Summary quantize(SimplifiedModel& model, const Calibration& calibration, const BuildOptions& options) {
  const std::set<std::string> unsuitable = unsuitable_layers(model.graph, calibration);
  const Placement placement = place_int8(model.graph, calibration, pinned_nodes(model, options));
  if (placement.int8_layers.empty()) log_warning("no layer is INT8");

  Int8Summary summary = {placement.int8_layers, {}, placement.int8_share};
  for (const std::string& name : placement.unscaled_layers)
    summary.float_layers.push_back({name, FloatReason::kNoScale});
  for (const std::string& name : placement.kept_layers) {
    summary.float_layers.push_back({name, unsuitable.contains(name)                 ? FloatReason::kUnsuitable
                                          : calibration.float_layers.contains(name) ? FloatReason::kChosen
                                                                                    : FloatReason::kPinned});
  }
  return summary;
}

void assign_float_precisions(SimplifiedModel& model, const BuildOptions& options) {
  warn_of_pinned_int8(model.graph, pinned_nodes(model, options));
  if (options.precision != Precision::kFp32)
    assign_fp16(model.graph, pinned_nodes(model, options, Precision::kFp32));
}

}  // namespace kiln
