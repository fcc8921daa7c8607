// A benchmark's result as a timeline for Perfetto.
#pragma once

#include <string>

#include "kiln/benchmark.h"

namespace kiln::cli {

/// In the JSON Trace Event Format. The result has durations but no clock times, so the slices of each track
/// are laid end to end: the layers on one, and the single runs on another.
std::string chrome_trace(const BenchmarkResult& result, const std::string& device);

}  // namespace kiln::cli
