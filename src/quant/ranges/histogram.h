// How large a tensor's elements are, over any number of samples.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/thread_pool.h"

namespace kiln {

/// Infinite or NaN if any element is.
float peak_of(std::span<const float> values, ThreadPool& pool);

/// Counts magnitudes in equal bins from 0 to `peak`. Zeros are left out: every scale keeps them exactly, and
/// after a ReLU they would outweigh all else.
struct Histogram {
  static constexpr int kBins = 2048;
  using Counts = std::array<int64_t, kBins>;

  /// Finite, and more than 0.
  float peak = 1;
  Counts counts = {};

  /// What is beyond the peak goes into the last bin. The counts do not depend on the number of threads.
  void add(std::span<const float> values, ThreadPool& pool);
};

}  // namespace kiln
