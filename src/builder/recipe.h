// What an engine was built from, and whether that is still what is wanted. See docs/engine-format.md.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/device.h"
#include "importers/import.h"
#include "kiln/build.h"
#include "quant/calibration.h"

namespace kiln {

/// "fp32", "fp16" or "int8".
const char* name_of(Precision precision);

/// The part of a recipe that is the same for every device and release. `shapes` are from select_ports().
nlohmann::json network_recipe(const ImportedModel& model, const BuildOptions& options,
                              const std::vector<Shape>& shapes);
/// Completes that part, for INT8.
void add_table(nlohmann::json& recipe, const Calibration& calibration);
/// Adds the target, and the releases of Tensorkiln and NVRTC.
void add_maker(nlohmann::json& recipe, const Target& target);

/// Names in a model need not be valid UTF-8.
std::string text_of(const nlohmann::json& value);

/// Phrases such as "the weights changed".
struct RecipeChanges {
  /// The engine computes something else, or takes too small a batch.
  std::vector<std::string> vital;
  /// It serves all the same: it takes a larger batch, or is from another device or release.
  std::vector<std::string> harmless;
};

/// `wanted` may be without its maker. Timed tactics are no change.
RecipeChanges compare_recipes(const nlohmann::json& stored, const nlohmann::json& wanted);

}  // namespace kiln
