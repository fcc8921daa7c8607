// What an Engine is: the contents of its file, and a plan for each device and size that it runs.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/engine_file.h"
#include "engine/planned_network.h"

namespace kiln {

struct LoadedNetwork {
  Device device;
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
  std::shared_ptr<const LoadedNetwork> load_on(const std::string& device_name) const;
  /// Plans and loads the network for inputs of another size than it was built for, unless someone holds that.
  std::shared_ptr<const LoadedNetwork> load_for(const Device& device, std::span<const Tensor> inputs) const;

 private:
  /// `reason` ends the note about planning again.
  std::shared_ptr<const LoadedNetwork> load_on(const Device& device, std::string_view reason) const;
  std::shared_ptr<const PlannedNetwork> plan(const std::vector<Shape>& shapes, const Backend& backend) const;

  EngineContents contents_;
  std::shared_ptr<const PlannedNetwork> planned_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;

  mutable std::mutex mutex_;
  /// By Device::ordinal.
  mutable std::map<std::optional<int>, std::shared_ptr<const LoadedNetwork>> loaded_;
  /// Contexts own these, so that sizes that are no longer used give their memory back.
  mutable std::vector<std::weak_ptr<const LoadedNetwork>> resized_;
};

inline const std::shared_ptr<const EngineState>& state_of(const Engine& engine) { return engine.state_; }

}  // namespace kiln
