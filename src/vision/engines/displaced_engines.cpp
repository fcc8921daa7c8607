#include "vision/engines/displaced_engines.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "builder/recipe.h"
#include "engine/engine_state.h"
#include "vision/engines/wanted_engine.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

fs::path displaced_folder() { return cache_folder() / "engines" / "displaced"; }

bool serves(const json& stored, const json& wanted) { return compare_recipes(stored, wanted).vital.empty(); }

/// Nothing unless it is a whole engine of ours.
std::optional<json> recipe_at(const fs::path& place) {
  try {
    if (is_engine_file(place)) return json::parse(read_engine_file(place).recipe);
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void remove_outdated() {
  std::error_code ignored;
  std::set<fs::path> outdated;
  for (const fs::directory_entry& entry : fs::directory_iterator(displaced_folder(), ignored)) {
    if (entry.path().extension() == ".engine") outdated.insert(entry.path());
  }
  if (outdated.empty()) return;
  const auto is_kept = [&](const json& wanted) { return outdated.contains(place_of_displaced(wanted)); };
  for (const json& wanted : current_recipes(is_kept)) outdated.erase(place_of_displaced(wanted));
  for (const fs::path& path : outdated) fs::remove(path, ignored);
}

}  // namespace

fs::path place_of_displaced(const json& recipe) {
  if (cache_folder().empty()) return {};
  return displaced_folder() / (content_hash(text_of(recipe)) + ".engine");
}

void rescue_displaced(const fs::path& place, const json& recipe) {
  if (cache_folder().empty()) return;
  remove_outdated();
  const std::optional<json> stored = recipe_at(place);
  if (!stored) return;
  const auto loses_engine = [&](const json& wanted) {
    return serves(*stored, wanted) && !serves(recipe, wanted);
  };
  try {
    for (const json& wanted : current_recipes(loses_engine))
      write_file(place_of_displaced(wanted), read_file(place).bytes);
  } catch (const Error& error) {
    log_note("the engine that was at {} is not kept: {}", place.string(), error.what());
  }
}

}  // namespace kiln
