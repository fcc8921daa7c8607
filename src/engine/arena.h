#pragma once

#include "backends/plan.h"

namespace kiln {

/// Gives each arena buffer an offset, so that those which may be in use at once do not overlap.
void place_in_arena(Plan& plan);

/// The same, but a plan gives up its side lanes if with them the arena, inputs and outputs would take more
/// than 1.3 times the most that is ever live in a serial run.
void place_within_budget(Plan& plan);

}  // namespace kiln
