// Single numbers, such as divisors and limits, that an exporter may have computed from a size.
#pragma once

#include "builder/sizes/step.h"

namespace kiln::sizes {

/// As many as a box has coordinates.
constexpr int64_t kMostScales = 4;

/// Refuses a scale or limit for `data` that looks like a size which the exporter wrote down.
void check_number(const Step& step, const Trace& data, double number);

/// Trace::holds_positions for an output of this type.
bool gives_positions(const Step& step, DataType type);
/// Trace::terms for the outputs.
Terms summed_terms(const Step& step);

}  // namespace kiln::sizes
