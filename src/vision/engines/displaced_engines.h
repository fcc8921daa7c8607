// Configs may share a place for their engines. One that is written over moves to the cache, for as long as a
// config could still want it, so that they do not rebuild in turns.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

namespace kiln {

/// `recipe` is without its maker. Empty if there is no cache folder.
std::filesystem::path place_of_displaced(const nlohmann::json& recipe);

/// Before an engine of `recipe` is written to `place`. It also removes those whose model files have changed.
/// A failure costs only a build, so it is a note.
void rescue_displaced(const std::filesystem::path& place, const nlohmann::json& recipe);

}  // namespace kiln
