// Choosing tactics by the clock instead of the cost model.
#pragma once

#include "engine/engine_file.h"
#include "engine/timing_cache.h"

namespace kiln {

/// Drops the offers whose estimate is more than `worst_ratio` times the best, and sorts the rest, best first.
void keep_plausible(std::vector<Offer>& offers, double worst_ratio);

/// Times each offer of each choice where it runs: in the network, with the copies that its layouts cause.
/// The result is in the order of `choices`. An offer that needs too much workspace is not timed.
std::vector<Timing> time_choices(const BatchedGraph& lowered, const Backend& backend,
                                 std::span<const OpenChoice> choices,
                                 std::optional<int64_t> workspace_limit = {});

/// The winners that a timing cache holds for an engine's steps. With `tune`, it first times what the cache
/// lacks, and adds that to the file.
PinnedTactics timed_tactics(const EngineContents& engine, const Device& device,
                            const std::filesystem::path& cache_path, bool tune);

}  // namespace kiln
