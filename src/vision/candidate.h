#pragma once

#include "kiln/detect.h"

namespace kiln {

/// What a network proposes as an object. There may be many for each real one.
struct Candidate {
  int class_id = 0;
  float score = 0;
  /// In fractions of the network's input.
  Box box;
};

}  // namespace kiln
