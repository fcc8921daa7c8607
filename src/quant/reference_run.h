// A run of a graph with the reference code that goes only as far as it is asked to.
#pragma once

#include "base/thread_pool.h"
#include "graph/graph.h"

namespace kiln {

/// A tensor is freed as soon as no node and no hold() needs it.
class ReferenceRun {
 public:
  /// The graph is specialised for the inputs' shapes, and outlives the run.
  ReferenceRun(const Graph& graph, std::span<const Tensor> inputs, ThreadPool& pool);

  /// Keeps a value for get(), until as many release(). Every hold comes before the first get().
  void hold(ValueId id) { ++uses_[id]; }
  void release(ValueId id);

  /// A held value. Runs the nodes that it needs.
  Tensor get(ValueId id);
  /// Makes the nodes that have not run yet read `tensor` for a value that get() has returned.
  void replace(ValueId id, Tensor tensor) { contents_[id] = std::move(tensor); }

  /// By value: the largest finite magnitude, or 0 if it has not been computed.
  const std::vector<double>& magnitudes() const { return magnitudes_; }

 private:
  void run(const Node& node);
  void store(ValueId id, Tensor tensor);

  ThreadPool& pool_;
  // By value.
  std::vector<const Node*> producers_;
  std::vector<Tensor> contents_;
  std::vector<int64_t> uses_;
  std::vector<double> magnitudes_;
};

}  // namespace kiln
