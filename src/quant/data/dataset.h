// The samples that a network is calibrated or verified on.
#pragma once

#include <string>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// Samples are read when they are asked for, so that memory does not grow with their number.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// At least 1.
  virtual size_t size() const = 0;
  /// A tensor for each input of the network, as a batch of one. Any thread may call it.
  virtual std::vector<Tensor> sample(size_t index) const = 0;
};

}  // namespace kiln
