// The data that a plan is checked on, one pass of the plan at a time.
#pragma once

#include "engine/planned_network.h"

namespace kiln {

/// A tensor for each of the plan's inputs, at its smallest batch.
using Sample = std::vector<Tensor>;

/// The same bits every time. Floats are from 0 to 1 and bytes from 0 to 255, in patches of several sizes if
/// they have the four axes of a picture. Other integers are 0 or 1, which suits an index or a mask.
Sample random_sample(const Plan& plan);

/// The samples in a batch that the network takes. They share its memory.
std::vector<Sample> split_batch(const PlannedNetwork& network, std::span<const Tensor> inputs);

}  // namespace kiln
