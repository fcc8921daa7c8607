// Running some of a graph's nodes on the CPU, from tensors that are known already.
#pragma once

#include <map>

#include "backends/backend.h"
#include "graph/graph.h"

namespace kiln {

using KnownTensors = std::map<ValueId, Tensor>;

class GraphPart {
 public:
  /// `graph` has its shapes, no parameters, and only the nodes to run. What they read but do not compute is
  /// in `example`, with the types that run() will get.
  GraphPart(Graph graph, const ValueIds& wanted, const KnownTensors& example);

  /// The wanted values.
  KnownTensors run(const KnownTensors& known);

 private:
  ValueIds inputs_;
  ValueIds outputs_;
  Plan plan_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace kiln
