// The way from an imported graph to one that a back end can run.
#pragma once

#include <span>

#include "graph/graph.h"

namespace kiln {

// Before the graph is stored in an engine. These need shapes, but what they do holds for any shapes.

/// Folds constants, batch norms and scales, and recognises activations.
void simplify(Graph& graph);

/// Converts weights to FP16, and marks the values that may be stored in it.
void assign_fp16(Graph& graph);

/// Makes each 4-D floating-point input and output FP16, with axis 1 last. `input_shapes` follow.
void use_fp16_nhwc_ports(Graph& graph, std::span<Shape> input_shapes);

// For each plan.

/// The graph for inputs of exactly these shapes: without shape arithmetic, in the basic operators, and fused.
/// Unless `keep_fp16`, no value is marked as half.
Graph lower(Graph graph, std::span<const Shape> input_shapes, bool keep_fp16);

}  // namespace kiln
