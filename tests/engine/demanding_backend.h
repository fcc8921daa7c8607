// A back end for testing the planner without a device.
#pragma once

#include "backends/backend.h"

namespace kiln::test {

/// Its convolutions ask what a GPU's do: channels-last, aligned to 8, and FP16 if their weights are. With a
/// `seed` other than 0, the other operators ask for assorted layouts too. It runs the reference code, checks
/// that each operand is as it asked and inside its buffer, and spoils all padding that it may touch.
std::unique_ptr<Backend> create_demanding_backend(uint64_t seed = 0);

}  // namespace kiln::test
