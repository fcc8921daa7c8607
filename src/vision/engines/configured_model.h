// From a config's keys to the builder's options, which takes a look at the model.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "importers/import.h"
#include "quant/calibration.h"
#include "vision/config/infer_config.h"

namespace kiln {

class ConfiguredModel {
 public:
  /// Imports the model. The precision is the one that was asked for, and there is no table yet.
  explicit ConfiguredModel(const EngineSettings& settings);

  /// Reads the table that INT8 needs, or falls back to FP16 if there is none.
  void settle_precision();

  /// All but the device.
  const BuildOptions& options() const { return options_; }
  /// About the settings that are not followed.
  std::vector<std::string> warnings() const;
  /// network_recipe() of the engine that build() gives.
  nlohmann::json recipe() const;

  Engine build(const std::string& device) &&;

 private:
  void choose_shape();
  void choose_outputs();
  void choose_layer_precisions();

  EngineSettings settings_;
  ImportedModel model_;
  BuildOptions options_;
  std::optional<Calibration> table_;
  std::vector<std::string> warnings_;
  /// Apart, since they change with the precision.
  std::vector<std::string> layer_warnings_;
};

}  // namespace kiln
