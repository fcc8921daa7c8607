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

/// Whether steps may be joined into chains, whose inner tensors nobody can watch.
enum class Chaining { kAllowed, kForbidden };

/// The steps that PinnedTactics can name, apart from copies, with the chains that the cost model chooses.
std::vector<OpenChoice> list_choices(const BatchedGraph& lowered, const Backend& backend,
                                     Chaining chaining = Chaining::kAllowed);
/// All chains that the back end could run. They may overlap; a pin with one of a chain's tactics selects it.
std::vector<OpenChoice> list_chains(const BatchedGraph& lowered, const Backend& backend);

/// No step needs more workspace than `workspace_limit`, if there is one.
Plan make_plan(const BatchedGraph& lowered, const Backend& backend, const PinnedTactics& pinned = {},
               std::optional<int64_t> workspace_limit = {}, Chaining chaining = Chaining::kAllowed);

}  // namespace kiln
