// Timing tactics where they run: in the network, with the copies that their layouts cause.
#pragma once

#include "engine/planner.h"
#include "engine/timing_cache.h"

namespace kiln {

/// Drops the offers whose estimate is more than `worst_ratio` times the best, and sorts the rest, best first.
void keep_plausible(std::vector<Offer>& offers, double worst_ratio);

/// The first of `offers` stays unless another is faster by more than the noise. Empty if none was timed.
std::string pick_winner(std::span<const Offer> offers, const std::map<std::string, double>& microseconds);

/// Times each offer of each choice. They may overlap, as a chain and its parts do. The result is in the order
/// of `choices`. An offer that needs too much workspace is not timed.
std::vector<Timing> time_choices(const BatchedGraph& lowered, const Backend& backend,
                                 std::span<const OpenChoice> choices,
                                 std::optional<int64_t> workspace_limit = {});

}  // namespace kiln
