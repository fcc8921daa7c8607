// From sample data to a calibration.
#pragma once

#include <optional>
#include <utility>

#include "builder/simplified_model.h"
#include "engine/device.h"
#include "kiln/calibrate.h"
#include "quant/calibration.h"

namespace kiln {

/// What can be checked before any file is read.
void check_calibration_options(const CalibrationOptions& calibration, const ModelFiles& files,
                               const BuildOptions& options);

/// Measures the scales unless `table` has them, chooses the layers that stay in floating point, and saves the
/// new table. With a table and no float budget it reads no data. The report has no summary yet.
std::pair<Calibration, CalibrationReport> measure(const SimplifiedModel& model,
                                                  const std::optional<Calibration>& table,
                                                  const CalibrationOptions& options, const Device& built_for);

}  // namespace kiln
