// Where a config's engine is looked for and kept.
#pragma once

#include "vision/config/infer_config.h"

namespace kiln {

using Places = std::vector<std::filesystem::path>;

/// model-engine-file, then nvinfer's name beside the model, then the cache: those that the settings allow.
/// `gpu` is nothing for the CPU.
Places engine_places(const EngineSettings& settings, std::optional<int> gpu, std::string_view precision);

/// Whether there is no file, or an empty one.
bool is_vacant(const std::filesystem::path& place);

/// What is there that must not be overwritten, such as "a TensorRT engine". Nothing for an engine of ours,
/// whole or damaged, and for a vacant place.
std::optional<std::string> foreign_file(const std::filesystem::path& place);

void require_not_foreign(const std::filesystem::path& place);

/// Fails on a foreign or read-only file.
void save_unless_foreign(const Engine& engine, const std::filesystem::path& place);

}  // namespace kiln
