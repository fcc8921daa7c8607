// NVIDIA's run-time compiler, version 12 or 13.
#pragma once

#include <string>

namespace kiln::cuda {

/// Machine code for one architecture, from source that may include kernel_headers(). Any thread may call it.
std::string compile_source(const std::string& source, int architecture);

}  // namespace kiln::cuda
