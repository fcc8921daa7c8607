// Holds a graph to base/limits.h, by its counts and shapes alone, before anything is spent on it.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace kiln {

/// Fails if a model has more than kMaxNodes of its `things`: "layers" or "nodes".
void check_node_count(size_t count, std::string_view things);

/// Checks the number of nodes and of their operands, and the ranks of inputs and constants.
void check_limits(const Graph& graph);

/// The product of two counts of operations, or 2^50 if it is more. Padding lets the largest tensor meet the
/// largest window, which would overflow.
int64_t bounded_product(int64_t a, int64_t b);

/// About how many multiply-adds the reference code takes, where that is out of proportion to its result.
int64_t reference_work(const Op& op, InputTypes inputs);

/// Whether a node with constant inputs and this first output is evaluated when an engine is built.
bool is_worth_folding(const Op& op, const Shape& output);

/// What folding a graph's constants will cost. A few bytes of a model can ask for any amount, with a Tile or
/// a Range.
class FoldingBudget {
 public:
  explicit FoldingBudget(const Graph& graph);
  /// Takes the nodes in order, each once it has its shapes and `op` has its parameters. Fails at the node
  /// that exceeds kMaxComputedBytes.
  void charge(const Node& node, const Op& op);

 private:
  const Graph& graph_;
  std::vector<bool> is_constant_;
  int64_t left_ = kMaxComputedBytes;
};

}  // namespace kiln
