// The engine file. docs/engine-format.md describes it, and tests keep a file of each version.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/device.h"
#include "engine/planner.h"

namespace kiln {

struct EngineContents {
  // Every later release reads these.
  /// A JSON object.
  std::string recipe;
  Graph graph;
  /// At the largest batch.
  std::vector<Shape> input_shapes;
  Target target;
  /// BuildOptions::workspace_bytes, which holds for every plan.
  std::optional<int64_t> workspace_limit;

  // The plan, which is only a cache. Planning repeats exactly, so these are all that needs keeping.
  PinnedTactics tactics;
  MachineCode code;
  /// The version of what made `code`.
  std::string compiler;
};

void write_engine_file(const std::filesystem::path& path, const EngineContents& contents);
/// Errors start with the path.
EngineContents read_engine_file(const std::filesystem::path& path);

}  // namespace kiln
