#pragma once

#include <memory>

#include "backends/backend.h"

namespace kiln::cpu {

/// The back end for the processor that this runs on. What is not quantised, it computes and stores in FP32.
std::unique_ptr<Backend> create_backend();

}  // namespace kiln::cpu
