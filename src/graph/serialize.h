// A graph as JSON, as engine files store it. docs/engine-format.md describes the result.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "graph/graph.h"

namespace kiln {

/// Stores a constant's elements outside the JSON, and returns where.
using StoreConstant = std::function<int64_t(const Tensor&)>;
using LoadConstant = std::function<Tensor(int64_t where, DataType type, const Shape& shape)>;

nlohmann::json graph_to_json(const Graph& graph, const StoreConstant& store);

/// The graph is verified, and has no shapes yet. Malformed JSON throws the JSON library's exceptions.
Graph graph_from_json(const nlohmann::json& json, const LoadConstant& load);

}  // namespace kiln
