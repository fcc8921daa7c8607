#include "vision/results/detections.h"

#include <strings.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "vision/results/geometry.h"

namespace kiln {
namespace {

Detection answers_of(const std::vector<Classification>& attributes, const Box& picture) {
  Detection object = {attributes[0].class_id, attributes[0].score, picture, attributes[0].label};
  for (size_t i = 1; i < attributes.size(); ++i) object.label += ' ' + attributes[i].label;
  return object;
}

/// The cells of one class.
struct Segment {
  int left = INT_MAX;
  int top = INT_MAX;
  int right = 0;
  int bottom = 0;
  int64_t cells = 0;
  double score_sum = 0;
};

/// Without the cells that show only padding.
std::vector<Segment> segments_of(const ClassMap& map, const Box& picture) {
  const auto is_shown = [](int cell, int count, float start, float end, float first, float last) {
    const double size = (double{end} - start) / count;
    return start + size * (cell + 1) > first && start + size * cell < last;
  };
  std::vector<Segment> segments(map.class_count);
  for (int y = 0; y < map.height; ++y) {
    if (!is_shown(y, map.height, map.box.y1, map.box.y2, picture.y1, picture.y2)) continue;
    for (int x = 0; x < map.width; ++x) {
      const size_t cell = static_cast<size_t>(y) * map.width + x;
      if (map.classes[cell] < 0 || !is_shown(x, map.width, map.box.x1, map.box.x2, picture.x1, picture.x2)) {
        continue;
      }
      Segment& segment = segments[map.classes[cell]];
      segment = {std::min(segment.left, x),
                 std::min(segment.top, y),
                 std::max(segment.right, x + 1),
                 std::max(segment.bottom, y + 1),
                 segment.cells + 1,
                 segment.score_sum + (map.scores.empty() ? 1 : map.scores[cell])};
    }
  }
  return segments;
}

Mask mask_of(const ClassMap& map, int class_id, const Segment& segment) {
  Mask mask = {segment.right - segment.left, segment.bottom - segment.top};
  for (size_t y = segment.top; y < segment.bottom; ++y) {
    for (int x = segment.left; x < segment.right; ++x) {
      mask.values.push_back(map.classes[y * map.width + x] == class_id ? 1 : 0);
    }
  }
  return mask;
}

bool is_background(int class_id, int class_count, const ClassNames& names) {
  if (class_count == 1) return false;
  return names.has(class_id) ? strcasecmp(names[class_id].c_str(), "background") == 0 : class_id == 0;
}

void add_segments(const ClassMap& map, const Box& picture, const ClassNames& names,
                  std::vector<Detection>& objects) {
  const auto x = [&](int column) { return std::lerp(map.box.x1, map.box.x2, 1.0F * column / map.width); };
  const auto y = [&](int row) { return std::lerp(map.box.y1, map.box.y2, 1.0F * row / map.height); };
  const std::vector<Segment> segments = segments_of(map, picture);
  for (int id = 0; id < map.class_count; ++id) {
    const Segment& segment = segments[id];
    if (segment.cells == 0 || is_background(id, map.class_count, names)) continue;
    const Box whole = {x(segment.left), y(segment.top), x(segment.right), y(segment.bottom)};
    const Box box = intersection(whole, picture);
    if (is_empty(box)) continue;
    const auto score = static_cast<float>(std::clamp(segment.score_sum / segment.cells, 0.0, 1.0));
    objects.push_back({id, score, box, names[id],
                       cut_mask(std::make_shared<const Mask>(mask_of(map, id, segment)), whole, box)});
  }
}

}  // namespace

std::vector<Detection> detections_of(Findings findings, const Box& picture, const ClassNames& names) {
  std::vector<Detection> objects(std::make_move_iterator(findings.objects.begin()),
                                 std::make_move_iterator(findings.objects.end()));
  if (!findings.attributes.empty()) objects.push_back(answers_of(findings.attributes, picture));
  if (findings.class_map) add_segments(*findings.class_map, picture, names, objects);
  std::ranges::stable_sort(objects, std::ranges::greater(), &Detection::score);
  return objects;
}

}  // namespace kiln
