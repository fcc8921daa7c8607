// Measuring the scale of each tensor on sample data.
#pragma once

#include <map>

#include "engine/device.h"
#include "graph/graph.h"
#include "kiln/calibrate.h"
#include "quant/data/dataset.h"

namespace kiln {

/// Runs a simplified graph on each sample, whose shapes are `shapes`, and returns Calibration::scales, with
/// every name of each tensor. One that is always zero, or ever infinite or NaN, gets a warning and no scale.
std::map<std::string, float> measure_scales(const Graph& graph, const std::vector<Shape>& shapes,
                                            const Dataset& data, CalibrationMethod method, double percentile,
                                            const Device& device);

}  // namespace kiln
