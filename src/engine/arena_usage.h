// Where every byte of a plan's arena goes.
#pragma once

#include "engine/planned_network.h"

namespace kiln {

ArenaUsage arena_usage(const PlannedNetwork& planned);

}  // namespace kiln
