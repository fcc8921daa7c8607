// From a lowered graph to a Plan: tactics, then layouts, then memory.
#pragma once

#include <map>
#include <string>

#include "backends/backend.h"
#include "engine/batch.h"

namespace kiln {

/// Tactics by step name. They win over the cost model wherever they accept the step.
using PinnedTactics = std::map<std::string, std::string>;

Plan make_plan(const BatchedGraph& lowered, const Backend& backend, const PinnedTactics& pinned = {});

}  // namespace kiln
