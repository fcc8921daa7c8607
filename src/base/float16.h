// Conversions that give the same bits on every processor.
#pragma once

#include <bit>

#include "kiln/tensor.h"

namespace kiln {

constexpr float kMaxFloat16 = 65504.0F;

inline float to_float(Float16 value) {
  const uint32_t sign = static_cast<uint32_t>(value.bits & 0x8000U) << 16;
  const uint32_t magnitude = static_cast<uint32_t>(value.bits & 0x7FFFU) << 13;
  if (magnitude >= 0x0F800000U) return std::bit_cast<float>(sign | 0x7F800000U | magnitude);
  if (magnitude >= 0x00800000U) return std::bit_cast<float>(sign | (magnitude + ((127 - 15) << 23)));
  const float subnormal = static_cast<float>(value.bits & 0x3FFU) * 0x1p-24F;
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(subnormal));
}

/// Rounds to the nearest, ties to even.
inline Float16 to_float16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000U;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
  uint32_t bits = 0;
  if (magnitude >= (127 + 16) << 23) {
    bits = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  } else if (magnitude < (127 - 14) << 23) {
    // One unit in the last place of 0.5 is the smallest half, so the addition does the rounding.
    bits = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else {
    bits = (magnitude - ((127 - 15) << 23) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
  }
  return {static_cast<uint16_t>(sign | bits)};
}

}  // namespace kiln
