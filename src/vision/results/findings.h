// What a network found in a frame, or in one object of a frame.
#pragma once

#include "vision/candidate.h"
#include "vision/config/infer_config.h"

namespace kiln {

/// Its box is in the frame's pixels.
struct FoundObject : Detection {
  std::optional<Color> border_color;
  std::optional<Color> background_color;
};

/// A classifier's answer to one of its questions.
struct Classification {
  /// Which question: usually the output's position.
  int index = 0;
  int class_id = 0;
  float score = 0;
  std::string label;
};

/// A class for each cell of a grid, or -1.
struct ClassMap {
  int width = 0;
  int height = 0;
  int class_count = 0;
  std::vector<int32_t> classes;
  /// What the grid covers, in the frame's pixels. Letterboxed, it passes the frame's edges.
  Box box;
  /// The best score in each cell. Empty if the network gives only classes.
  std::vector<float> scores;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct Findings {
  std::vector<FoundObject> objects;
  std::vector<Classification> attributes;
  /// Null unless the network segments.
  std::shared_ptr<const ClassMap> class_map;
  /// With ResultSettings::outputs_tensors. They have no batch axis.
  std::vector<NamedTensor> tensors;
};

}  // namespace kiln
