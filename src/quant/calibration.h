#pragma once

#include <map>
#include <set>
#include <string>

namespace kiln {

/// All that an INT8 build needs to know about a model's data. Names are the model's own.
struct Calibration {
  /// By tensor: the size of one step, so that 127 steps are its range. The zero point is 0.
  std::map<std::string, float> scales;
  /// The layers that stay in floating point although they have their scales.
  std::set<std::string> float_layers;
};

}  // namespace kiln
