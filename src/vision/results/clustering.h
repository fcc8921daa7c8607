// Many candidates for an object become one. Each function takes candidates of one class, with finite boxes.
#pragma once

#include <vector>

#include "vision/candidate.h"
#include "vision/config/infer_config.h"

namespace kiln {

float intersection_over_union(const Box& a, const Box& b);

/// Greedy non-maximum suppression: a candidate is dropped if it overlaps a better one that was kept by more
/// than `max_iou`. Returns the rest, best first; ties keep their order.
std::vector<Candidate> suppress_overlaps(std::vector<Candidate> candidates, float max_iou);

/// OpenCV's groupRectangles, on boxes that are cut to whole pixels. A group has the score and the mask of its
/// best member.
std::vector<Candidate> group_rectangles(std::vector<Candidate> candidates, int threshold, float eps);

/// DBSCAN with a distance of 1 - IoU. A candidate is a core if at least `min_boxes` are within `eps` of it,
/// itself among them, and their scores add up to at least `min_score`. Returns the positions of each
/// cluster's members, in rising order.
std::vector<std::vector<int>> dense_clusters(std::span<const Candidate> candidates, float eps, int min_boxes,
                                             float min_score);

/// One of nvinfer's cluster modes, with those of the threshold and the topk that belong to it.
std::vector<Candidate> cluster(std::vector<Candidate> candidates, Clustering mode,
                               const ClassSettings& settings);

}  // namespace kiln
