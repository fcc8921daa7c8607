// What is inside a model or an engine, as plain values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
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

/// A tensor that the network is given or computes.
struct LayerTensor {
  std::string name;
  /// As it is stored.
  DataType type = DataType::kFloat32;
  Shape shape;
  /// The model's other names for it.
  std::vector<std::string> source_names;
  /// The position of the layer that computes it. Nothing for an input, and for what only joins the results of
  /// several.
  std::optional<size_t> layer;
  /// Engines only: it exists only inside that layer, and is never in memory.
  bool is_fused = false;
  /// Engines only, where real numbers are rounded to INT8: each stands for scale * (stored - zero_point).
  std::optional<float> scale;
  int zero_point = 0;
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
  /// Engines only: "fp32", "fp16", "int8", or another integer type.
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

/// A constant in an engine file.
struct WeightInfo {
  std::string name;
  /// The name of the first layer that reads it.
  std::string layer;
  DataType type = DataType::kFloat32;
  Shape shape;
  int64_t bytes = 0;
};

/// Where the bytes of an engine file go.
struct FileUsage {
  struct Part {
    std::string name;
    int64_t bytes = 0;
  };

  int64_t bytes = 0;
  /// "header", "recipe", "graph", "plan", "weights", "kernels", "padding", "checksum", and "other" if another
  /// release stored something that this one does not read. They add up to `bytes`.
  std::vector<Part> parts;
  /// They add up to the part "weights".
  std::vector<WeightInfo> weights;
};

/// Where the bytes of the arena go. The three sizes add up to Description::arena_bytes.
struct ArenaUsage {
  struct Buffer {
    /// The tensors that layers write to it; more than one if it holds a concatenation.
    std::vector<std::string> tensors;
    int64_t offset = 0;
    int64_t bytes = 0;
    /// The positions of the first and the last layer that use it.
    size_t first_layer = 0;
    size_t last_layer = 0;
  };

  /// The most that is in use at once, which is while the layer at `peak_layer` runs.
  int64_t peak_bytes = 0;
  size_t peak_layer = 0;
  /// What is lost at that time: to aligning the buffers, and in the gaps between them.
  int64_t alignment_bytes = 0;
  int64_t fragmentation_bytes = 0;
  /// In the order of their first use.
  std::vector<Buffer> buffers;
};

/// What is inside a model or an engine.
struct KILN_API Description {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<LayerInfo> layers;
  /// Engines only: a JSON object with everything that shaped the build.
  std::string recipe;
  /// Engines only: working memory that each Context needs.
  int64_t arena_bytes = 0;
  /// Engines only: the most that one layer needs beside that, on a GPU or for each CPU thread.
  int64_t workspace_bytes = 0;
  /// All but the weights, inputs first. Some have no layer of their own, such as an engine's reshapes.
  std::vector<LayerTensor> tensors;
  /// Engines only: the file that it was loaded from, or else the one that Engine::save() writes.
  FileUsage file;
  /// Engines only.
  ArenaUsage arena;

  /// The position in `tensors` of a tensor, by any of its names, or of a layer's result. Fails, with the
  /// nearest names, on any other.
  size_t tensor_index(std::string_view name) const;
  /// The position in `layers` of a layer, by its own name, a source layer's, or that of a tensor that it
  /// computes. Fails likewise.
  size_t layer_index(std::string_view name) const;
};

}  // namespace kiln
