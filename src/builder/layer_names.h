// From a name that the user has seen to the nodes of the engine's graph.
#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/graph.h"

namespace kiln {

/// Remembers a model's names, since passes drop some of them.
class LayerNames {
 public:
  explicit LayerNames(const Graph& model);

  /// The positions in `simplified` of the nodes that do the work of a layer of the model or a step of a plan.
  /// A tensor stands for the layer that makes it; an input or a constant for those that read it. Fails, with
  /// similar names, on any other name.
  std::set<size_t> find_nodes(const Graph& simplified, const std::string& name) const;

  bool has_tensor(const std::string& name) const { return tensors_.contains(name); }

 private:
  /// All that one node of the model may be known by afterwards.
  struct Traces {
    std::set<std::string> layers;
    std::set<std::string> tensors;
  };

  std::set<size_t> find_exactly(const Graph& simplified, const std::string& name) const;
  [[noreturn]] void refuse(const std::string& name) const;

  std::map<std::string, Traces> layers_;
  std::map<std::string, Traces> tensors_;
};

}  // namespace kiln
