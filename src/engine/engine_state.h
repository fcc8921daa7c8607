// What an Engine is: the contents of its file, and a plan for each device that has run it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/engine_file.h"
#include "kiln/engine.h"

namespace kiln {

/// A plan, and how the caller's tensors map to it.
struct PlannedNetwork {
  Plan plan;
  Batching batching = Batching::kFixed;
  int64_t max_batch = 1;
  /// The caller's shapes, for each batch.
  std::vector<Extents> input_shapes;
  std::vector<Extents> output_shapes;
  /// See BatchedGraph::note.
  std::string note;

  /// A step of the plan, when the caller runs `batch` samples.
  LayerInfo describe(const Step& step, int64_t batch) const;
};

struct LoadedNetwork {
  std::shared_ptr<const PlannedNetwork> planned;
  std::unique_ptr<Program> program;
};

class EngineState {
 public:
  /// Plans for the contents' target, with the tactics that they name.
  explicit EngineState(EngineContents contents);
  /// The same, and compiles the plan and records it in the contents.
  static std::shared_ptr<const EngineState> build(EngineContents contents);

  const EngineContents& contents() const { return contents_; }
  const PlannedNetwork& planned() const { return *planned_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  /// Loads the network on first use, and plans it again for a device of another kind. "auto" takes the CPU
  /// if the GPU cannot load it.
  const LoadedNetwork& load_on(const std::string& device_name) const;

 private:
  const LoadedNetwork& load_on(const Device& device) const;

  EngineContents contents_;
  std::shared_ptr<const PlannedNetwork> planned_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;

  mutable std::mutex mutex_;
  /// By Device::ordinal.
  mutable std::map<std::optional<int>, LoadedNetwork> loaded_;
};

}  // namespace kiln
