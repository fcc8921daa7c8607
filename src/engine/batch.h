// Finding out how a network depends on its batch size, so that one plan can serve every size.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/layout.h"
#include "graph/graph.h"

namespace kiln {

enum class Batching {
  kTraced,  ///< Each kernel takes the batch at run time.
  kLooped,  ///< The plan is for one sample, and runs once for each.
  kFixed,   ///< The plan takes inputs of exactly one shape.
};

/// A lowered graph whose shapes are known for every batch that it serves.
struct BatchedGraph {
  Graph graph;
  /// By ValueId.
  std::vector<Extents> shapes;
  Batching batching = Batching::kFixed;
  int64_t max_batch = 1;
  /// What the user should hear, such as why the batch could not be traced.
  std::string note;
};

/// Whether an input's first axis is the batch: the model leaves it open, or gives it the first input's size.
bool carries_batch(const Graph& graph, size_t input);

/// `shapes` with another batch.
std::vector<Shape> with_batch(const Graph& graph, std::vector<Shape> shapes, int64_t batch);

/// Lowers the graph for every batch up to that of `input_shapes`, which is more than 1. Fails, naming a
/// layer, unless each sample provably keeps to a stretch of its own in every tensor.
BatchedGraph trace_separate_samples(const Graph& graph, const std::vector<Shape>& input_shapes);

/// Whether any part of a batch can be run by itself: each sample provably keeps to a stretch of its own in
/// every tensor, and these follow each other in every output.
bool has_separate_samples(const BatchedGraph& lowered);

/// Lowers the graph for every batch up to that of `input_shapes`, in the best way that is sure to be right.
BatchedGraph lower_for_batches(const Graph& graph, const std::vector<Shape>& input_shapes, bool keep_fp16);

}  // namespace kiln
