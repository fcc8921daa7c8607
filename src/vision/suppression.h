// Many candidates for an object become one.
#pragma once

#include <vector>

#include "vision/candidate.h"

namespace kiln {

float intersection_over_union(const Box& a, const Box& b);

/// Greedy non-maximum suppression, class by class: a candidate is dropped if it overlaps a better one that
/// was kept by more than `max_iou`. Returns the rest, best first; ties keep their order.
std::vector<Candidate> suppress_overlaps(std::vector<Candidate> candidates, float max_iou);

}  // namespace kiln
