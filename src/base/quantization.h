#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kiln {

/// How real numbers are held in INT8: real = scale * (stored - zero_point).
struct Quantization {
  /// 0 for numbers that are not quantised.
  float scale = 0;
  int32_t zero_point = 0;

  bool operator==(const Quantization&) const = default;
  explicit operator bool() const { return scale != 0; }

  /// The nearest, with ties to even, and saturated. NaN has no defined result.
  int8_t stored(float real) const {
    const float steps = std::nearbyint(real / scale) + static_cast<float>(zero_point);
    return static_cast<int8_t>(std::isnan(steps) ? 0 : std::clamp(steps, -128.0F, 127.0F));
  }
  float real(int8_t stored) const { return scale * static_cast<float>(stored - zero_point); }
};

}  // namespace kiln
