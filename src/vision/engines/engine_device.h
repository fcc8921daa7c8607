// The device that a config means on this machine.
#pragma once

#include "engine/device.h"
#include "vision/config/infer_config.h"

namespace kiln {

class EngineDevice {
 public:
  /// Fails if the settings name a GPU that is not there, unless they leave the choice and there is none.
  explicit EngineDevice(const EngineSettings& settings);

  /// "cpu", "cuda:N", or an architecture.
  const std::string& name() const { return name_; }
  const Target& target() const { return device_.target; }
  /// The number in an engine's name; nothing for the CPU.
  std::optional<int> gpu() const;

  /// Fails on an architecture, which can only be built for.
  void require_present() const;
  /// Moves to the CPU if the choice is ours and no GPU kernels can be compiled. Returns whether it did.
  bool fall_back_without_compiler();
  /// The same, unless the engine brings the kernels along.
  void prepare_for(const Engine& engine);

 private:
  void use_cpu(std::string_view reason);

  bool is_automatic_;
  int gpu_id_;
  std::string name_ = "cpu";
  Device device_;
};

}  // namespace kiln
