#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace kiln {

/// Whether some of the values cannot be probabilities, even after rounding to INT8.
inline bool are_logits(std::span<const float> values) {
  constexpr float kSlack = 0.01F;
  return std::ranges::any_of(values, [](float value) { return value < -kSlack || value > 1 + kSlack; });
}

/// The softmax of `logit`, which is the largest of `count` that are `stride` apart. An only one says yes or
/// no.
inline float probability_of_best(float logit, const float* logits, int64_t count, int64_t stride) {
  if (count == 1) return 1 / (1 + std::exp(-logit));
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::exp(logits[i * stride] - logit);
  return 1 / sum;
}

}  // namespace kiln
