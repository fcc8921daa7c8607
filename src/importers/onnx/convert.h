// From a parsed ONNX graph to ours.
#pragma once

#include "graph/graph.h"
#include "importers/onnx/tensors.h"

namespace kiln::onnx {

namespace schema {
class Graph;
}

/// Whether a node or an operator set is of ONNX's own operators.
inline bool is_standard_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

/// Fails with one list of all the operators that are not supported.
void check_operators(const schema::Graph& source);

/// Converts a graph that check_operators() accepts.
Graph convert_graph(const schema::Graph& source, int64_t opset, TensorReader& tensors);

}  // namespace kiln::onnx
