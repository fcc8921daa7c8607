// Choosing tactics and chains by the clock instead of the cost model.
#pragma once

#include "engine/engine_file.h"
#include "engine/trials.h"

namespace kiln {

/// Makes the back end that does the timing, once there is something to time.
using BackendFactory = std::function<std::unique_ptr<Backend>()>;

/// The winners that a timing cache holds for an engine's steps on `target`. With a `timer`, it first times
/// what the cache lacks, and adds that to the file.
PinnedTactics timed_tactics(const EngineContents& engine, const Backend& backend, const std::string& target,
                            const std::filesystem::path& cache_path, const BackendFactory& timer);
/// The same for a device.
PinnedTactics timed_tactics(const EngineContents& engine, const Device& device,
                            const std::filesystem::path& cache_path, bool tune);

}  // namespace kiln
