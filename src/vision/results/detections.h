// Findings of every kind as a plain list of objects.
#pragma once

#include "vision/results/findings.h"
#include "vision/results/labels.h"

namespace kiln {

/// Best first. A classifier's answers are one object that covers `picture`. Each class of a class map is an
/// object with a mask, except the background: class 0 of several, unless it has another name.
std::vector<Detection> detections_of(Findings findings, const Box& picture, const ClassNames& names);

}  // namespace kiln
