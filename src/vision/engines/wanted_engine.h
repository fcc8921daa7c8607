// The recipe that a config asks for, found as cheaply as can be.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "vision/engines/configured_model.h"

namespace kiln {

/// A recipe follows from the settings and the files' contents, but only by way of importing the model. So the
/// cache folder remembers it, and a later start only hashes the files.
class WantedEngine {
 public:
  /// Logs the settings that are not followed.
  explicit WantedEngine(const EngineSettings& settings);

  /// Without its maker.
  const nlohmann::json& recipe() const { return recipe_; }
  Engine build(const std::string& device) &&;

 private:
  void import();

  const EngineSettings& settings_;
  nlohmann::json recipe_;
  std::optional<ConfiguredModel> model_;
};

/// The recipes that configs have asked for, of those that `matters` picks, whose files have not changed
/// since.
std::vector<nlohmann::json> current_recipes(const std::function<bool(const nlohmann::json&)>& matters);

}  // namespace kiln
