// Tests every tactic that accepts a graph's steps against the operators' reference code.
#pragma once

#include <set>
#include <string>

#include "backends/backend.h"
#include "base/quantization.h"
#include "graph/graph.h"
#include "graph/ops/convolution.h"
#include "support/support.h"

namespace kiln::test {

/// The reason why `action` cannot be done on this machine, or nothing.
std::string obstacle(const std::function<void()>& action);

/// Whether a tactic is one of the mma.sync convolutions.
inline bool is_mma_conv(const std::string& tactic) {
  return tactic != "mma_matmul" && (tactic.starts_with("mma_") || tactic.starts_with("quantize_mma_"));
}

/// Writes small graphs with seeded weights. An input's first axis is its largest batch.
class GraphWriter {
 public:
  ValueId input(const Shape& shape, DataType type = DataType::kFloat32);
  /// Uniform in [-scale, scale).
  ValueId random(const Shape& shape, float scale = 1);
  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId add(const Op& op, const ValueIds& inputs);
  /// A Conv or ConvTranspose with weights of this shape that keep values near 1, a bias, and maybe a skip.
  ValueId conv(const Op& op, ValueId x, const Shape& weights, std::optional<ValueId> skip = {});
  /// The same with INT8 weights, which have zero points unless they are symmetric.
  ValueId int8_conv(const Conv& op, ValueId x, const Shape& weights, std::optional<ValueId> skip = {},
                    bool symmetric = true);
  ValueId rounded(ValueId value, Quantization quantization);
  void output(ValueId value, DataType type = DataType::kFloat32) { graph_.add_output(value, type); }

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  const std::vector<Shape>& input_shapes() const { return input_shapes_; }

 private:
  Graph graph_;
  std::vector<Shape> input_shapes_;
};

/// Plans the graph once for each tactic that any step can take, and runs it at the largest batch and at
/// batch 1, on different data and over an arena full of NaN. An output that is rounded to INT8 may be
/// a step off here and there. Without `run` it only compiles. `tf32` says that the back end
/// rounds FP32 operands, to as many bits as FP16 has.
/// Returns the tactics that were tried.
std::set<std::string> expect_tactics_match_reference(const Backend& backend, const GraphWriter& writer,
                                                     bool fp16, bool run = true, bool tf32 = false);

}  // namespace kiln::test
