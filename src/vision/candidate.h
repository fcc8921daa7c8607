#pragma once

#include <memory>

#include "kiln/detect.h"

namespace kiln {

/// What a network proposes as an object. There may be many for each real one.
struct Candidate {
  int class_id = 0;
  float score = 0;
  /// In the pixels of the network's input.
  Box box;
  /// From a parser library. A BoxDecoder makes its masks on request.
  std::shared_ptr<const Mask> mask;
  /// For BoxDecoder::mask_of: a position in the decoder's first Rows, or -1.
  int row = -1;
};

}  // namespace kiln
