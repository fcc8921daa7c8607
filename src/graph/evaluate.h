// Walking a graph with the operators' shape rules and reference code.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace kiln {

/// `op` with the contents of a tensor as one attribute.
Op bind_parameter(const Op& op, const std::string& attribute, const Tensor& value);

/// Gives each value its type and shape, for inputs of these shapes. It runs the graph's shape arithmetic
/// where a parameter needs it, and changes no node. Errors name the node.
void infer_shapes(Graph& graph, std::span<const Shape> input_shapes);

/// The same, and binds every parameter, so that the graph holds for these shapes alone.
void specialize(Graph& graph, std::span<const Shape> input_shapes);

/// Runs the graph with the reference code, in FP32. Slow; it defines what is right.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace kiln
