// Feeding a detector from files, and saving annotated copies of them.
#pragma once

#include <span>

#include "cli/destination.h"
#include "cli/detect_report.h"

namespace kiln::cli {

/// Pictures and videos, in their order. `threads` is as in ContextOptions; `folder` may be null.
void detect_in_files(Detector& detector, std::span<const std::filesystem::path> files, int threads,
                     OutputFolder* folder, DetectReport& results);

}  // namespace kiln::cli
