#pragma once

#include <memory>
#include <vector>

#include "kiln/detect.h"

namespace kiln {

/// How likely each part of an object's box is to show the object.
struct InstanceMask {
  int width = 0;
  int height = 0;
  /// Row by row, from 0 to 1.
  std::vector<float> values;
};

/// What a network proposes as an object. There may be many for each real one.
struct Candidate {
  int class_id = 0;
  float score = 0;
  /// In the pixels of the network's input.
  Box box;
  /// Null for most networks.
  std::shared_ptr<const InstanceMask> mask;
};

}  // namespace kiln
