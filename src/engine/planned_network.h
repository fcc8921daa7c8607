// A plan for one kind of device and one size of input, and how the caller's tensors map to it.
#pragma once

#include <memory>

#include "engine/merging.h"
#include "engine/planner.h"
#include "kiln/engine.h"

namespace kiln {

struct PlannedNetwork {
  /// The lowered graph, which Operand::value points into.
  Graph graph;
  /// By ValueId.
  std::vector<Extents> shapes;
  MergedLayers merged_layers;
  Plan plan;
  Batching batching = Batching::kFixed;
  int64_t max_batch = 1;
  /// See has_separate_samples().
  bool is_divisible = false;
  /// The caller's shapes, for each batch. The outputs include the counts.
  std::vector<Extents> input_shapes;
  std::vector<Extents> output_shapes;
  /// See BatchedGraph::note.
  std::string note;
  /// By ValueId: LayerTensor::layer.
  std::vector<std::optional<size_t>> computing_steps;

  /// For inputs of these shapes at the largest batch.
  PlannedNetwork(const Graph& stored, const std::vector<Shape>& inputs, const Backend& backend,
                 const PinnedTactics& tactics = {}, std::optional<int64_t> workspace_limit = {});

  bool runs_batch(int64_t batch) const;
  /// The batch that these inputs make, if the plan takes their shapes.
  std::optional<int64_t> batch_of(std::span<const Tensor> inputs) const;
  /// A step of the plan, when the caller runs `batch` samples. It says nothing of the other steps.
  LayerInfo describe(const Step& step, int64_t batch) const;
  /// The layers that a step would be if nothing were chained or merged, by name, operation, shape, precision,
  /// tactic, source layers and multiply-adds. These are the names that a precision can be set for.
  std::vector<LayerInfo> describe_apart(const Step& step, int64_t batch) const;
  LayerTensor describe(const Operand& operand, int64_t batch) const;
  /// "#12" for a value that the model has no name for.
  std::string name_of(ValueId value) const;
};

/// Describes `tensor` as stored in INT8, if `quantization` is set.
void set_quantization(LayerTensor& tensor, Quantization quantization);

bool has_shape(const Tensor& tensor, const Extents& shape, int64_t batch);

}  // namespace kiln
