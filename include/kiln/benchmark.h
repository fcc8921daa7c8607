// What Context::benchmark() takes and gives.
#pragma once

#include <cstdint>
#include <vector>

#include "kiln/description.h"

namespace kiln {

struct BenchmarkOptions {
  /// 0 is the engine's largest.
  int64_t batch = 0;
  /// Roughly how long to measure. Timing short runs one by one takes a quarter more.
  double seconds = 1.0;
  /// Also time each layer.
  bool profile = false;
};

/// Compute time of one batch, with random data that is already on the device.
struct BenchmarkResult {
  int64_t batch = 0;
  /// These are timed in rounds of up to 10. The median, least and most are those of the rounds' means.
  int64_t runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  struct Layer {
    /// As planned for this device, at the measured batch.
    LayerInfo info;
    double ms = 0;
    /// Achieved rates: two operations for each of `info.multiply_adds`, and `info.moved_bytes`.
    double tflops = 0;
    double gigabytes_per_second = 0;
  };
  std::vector<Layer> layers;
  /// Runs that were timed one by one. A percentile is the least time that so many of them did not exceed.
  struct Latency {
    /// In the order of measurement.
    std::vector<double> runs_ms;
    double min_ms = 0;
    double p50_ms = 0;
    double p90_ms = 0;
    double p95_ms = 0;
    double p99_ms = 0;
    double max_ms = 0;
  };
  Latency latency;
};

}  // namespace kiln
