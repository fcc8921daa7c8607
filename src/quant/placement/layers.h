// The layers of a simplified graph that could run in INT8, and the scales of its tensors.
#pragma once

#include "graph/graph.h"
#include "quant/calibration.h"

namespace kiln {

/// Whether each element of the outputs is one of the inputs', so that one scale suits them all.
bool moves_numbers(const Graph& graph, const Node& node);

/// A Conv or Linear with constant floating-point weights and bias.
bool is_weighted_layer(const Graph& graph, const Node& node);

int64_t multiply_adds(const Graph& graph, const Node& node);
double total_multiply_adds(const Graph& graph);

/// By value: its own scale, or else the largest of those whose numbers it holds, or else 0. The graph
/// may also be as it was imported, without shapes.
std::vector<float> find_scales(const Graph& graph, const Calibration& calibration);

enum class LayerKind { kOther, kInt8, kKept, kUnscaled };

/// By node. See Placement for the kinds.
std::vector<LayerKind> classify_layers(const Graph& graph, std::span<const float> scales,
                                       const std::set<std::string>& float_layers,
                                       const std::vector<bool>& is_pinned);

}  // namespace kiln
