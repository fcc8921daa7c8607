// What Context::benchmark() takes and gives.
#pragma once

#include <cstdint>
#include <vector>

#include "kiln/description.h"

namespace kiln {

struct BenchmarkOptions {
  /// 0 is the engine's largest.
  int64_t batch = 0;
  /// Roughly how long to measure.
  double seconds = 1.0;
  /// Also time each layer.
  bool profile = false;
};

/// Compute time of one batch, with random data that is already on the device.
struct BenchmarkResult {
  int64_t batch = 0;
  int64_t runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  struct Layer {
    /// As planned for this device, at the measured batch.
    LayerInfo info;
    double ms = 0;
  };
  std::vector<Layer> layers;
};

}  // namespace kiln
