// From a lowered graph to a Plan: tactics, then layouts, then memory.
#pragma once

#include <map>
#include <string>

#include "backends/backend.h"
#include "engine/batch.h"

namespace kiln {

/// Tactics by step name. They win over the cost model wherever they accept the step.
using PinnedTactics = std::map<std::string, std::string>;

/// A step whose operands are not placed yet, and the tactics that accept it.
struct OpenChoice {
  Step step;
  std::vector<Offer> offers;
};

/// The steps that PinnedTactics can name, apart from copies.
std::vector<OpenChoice> list_choices(const BatchedGraph& lowered, const Backend& backend);

/// No step needs more workspace than `workspace_limit`, if there is one.
Plan make_plan(const BatchedGraph& lowered, const Backend& backend, const PinnedTactics& pinned = {},
               std::optional<int64_t> workspace_limit = {});

}  // namespace kiln
