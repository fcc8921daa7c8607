// Finding a plan's tensors again in the graph that it was made from.
#pragma once

#include <map>

#include "graph/graph.h"

namespace kiln {

class TensorNames {
 public:
  explicit TensorNames(const Graph& original);

  /// The original's values that passes turned into `value`. Each has its elements, but maybe transposed.
  ValueIds find(const Value& value) const;

 private:
  /// A name that two values have tells nothing, and is left out.
  std::map<std::string, ValueId> values_;
};

}  // namespace kiln
