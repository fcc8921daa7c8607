// Finds the engine that a config describes, or builds and keeps it.
#pragma once

#include "vision/config/infer_config.h"

namespace kiln {

struct ObtainedEngine {
  Engine engine;
  /// Where it runs: "cpu" or "cuda:N".
  std::string device;
  /// The file that it was read from or written to. Empty if none could be written.
  std::filesystem::path file;
};

/// Callers that ask for the same recipe, at once or while another still holds the engine, get the same
/// EngineState, and it is built at most once. Whatever is rebuilt or not written is logged with the reason.
ObtainedEngine obtain_engine(const EngineSettings& settings);

}  // namespace kiln
