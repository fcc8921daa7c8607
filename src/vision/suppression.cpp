#include "vision/suppression.h"

#include <algorithm>
#include <map>

namespace kiln {
namespace {

float area_of(const Box& box) { return (box.x2 - box.x1) * (box.y2 - box.y1); }

}  // namespace

float intersection_over_union(const Box& a, const Box& b) {
  const float across = std::min(a.x2, b.x2) - std::max(a.x1, b.x1);
  const float down = std::min(a.y2, b.y2) - std::max(a.y1, b.y1);
  if (std::min(across, down) <= 0) return 0;
  return across * down / (area_of(a) + area_of(b) - across * down);
}

std::vector<Candidate> suppress_overlaps(std::vector<Candidate> candidates, float max_iou) {
  std::ranges::stable_sort(candidates, std::ranges::greater(), &Candidate::score);
  std::vector<Candidate> kept;
  std::map<int, std::vector<Box>> kept_by_class;
  for (const Candidate& candidate : candidates) {
    std::vector<Box>& rivals = kept_by_class[candidate.class_id];
    const auto overlaps = [&](const Box& rival) {
      return intersection_over_union(candidate.box, rival) > max_iou;
    };
    if (std::ranges::any_of(rivals, overlaps)) continue;
    rivals.push_back(candidate.box);
    kept.push_back(candidate);
  }
  return kept;
}

}  // namespace kiln
