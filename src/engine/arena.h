#pragma once

#include "backends/plan.h"

namespace kiln {

/// Gives each arena buffer an offset, so that those in use at the same step do not overlap.
void place_in_arena(Plan& plan);

}  // namespace kiln
