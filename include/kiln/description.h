// What is inside a model or an engine, as plain values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// An input or output of a network.
struct TensorInfo {
  std::string name;
  DataType type = DataType::kFloat32;
  /// At the largest batch. In a model, -1 is a size that the model leaves open.
  Shape shape;
  /// The axis that shrinks with the batch, if any.
  std::optional<int> batch_axis;
  /// Whether IoFormat::kFp16Nhwc moved the model's axis 1 to the end.
  bool is_moved_to_nhwc = false;
  /// Inputs only: the axes, other than the batch, along which a run may have any size. `shape` is the one
  /// that the engine was built for; another is planned on its first use.
  std::vector<int> open_axes;
  /// Outputs only: the axis whose size depends on the data, if any. `shape` has its upper bound.
  std::optional<int> counted_axis;
};

/// A tensor that a layer reads or writes.
struct LayerTensor {
  std::string name;
  /// As it is stored.
  DataType type = DataType::kFloat32;
  Shape shape;
};

/// One node of a model, or one step of an engine's plan.
struct LayerInfo {
  std::string name;
  /// What it computes, such as "Conv 3x3/2 + Relu".
  std::string operation;
  /// Of its first output; in an engine, at the largest batch.
  Shape shape;
  /// The model's layers that it stands for.
  std::vector<std::string> source_layers;
  /// Engines only: "fp32", "fp16", or an integer type.
  std::string precision;
  /// Engines only: the kernel that was chosen.
  std::string tactic;
  int64_t multiply_adds = 0;
  int64_t weight_bytes = 0;
  /// Without the weights.
  std::vector<LayerTensor> inputs;
  std::vector<LayerTensor> outputs;
  /// The layers whose results it reads, by position, and the network's inputs that it reads.
  std::vector<size_t> reads_layers;
  std::vector<size_t> reads_inputs;
  /// What one run must read and write at least: inputs, weights and outputs, once each.
  int64_t moved_bytes = 0;
};

/// What is inside a model or an engine.
struct Description {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<LayerInfo> layers;
  /// Engines only: a JSON object with everything that shaped the build.
  std::string recipe;
  /// Engines only: working memory that each Context needs.
  int64_t arena_bytes = 0;
  /// Engines only: the most that one layer needs beside that, on a GPU or for each CPU thread.
  int64_t workspace_bytes = 0;
};

}  // namespace kiln
