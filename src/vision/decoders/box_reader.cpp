#include "vision/decoders/box_reader.h"

#include <algorithm>

namespace kiln {
namespace {

Box corners_of(std::span<const float, 4> numbers, BoxForm form) {
  const auto [a, b, c, d] = std::tuple(numbers[0], numbers[1], numbers[2], numbers[3]);
  if (form == BoxForm::kCenter) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return form == BoxForm::kCorners ? Box{a, b, c, d} : Box{b, a, d, c};
}

/// Damaged weights, or an overflow in FP16, give boxes that are infinite or not numbers.
bool is_plausible(const Box& box, const SampleLayout& input) {
  constexpr float kMostInputs = 1e6;
  const float extent = (std::abs(box.x1) + std::abs(box.x2)) / input.width +
                       (std::abs(box.y1) + std::abs(box.y2)) / input.height;
  return extent < kMostInputs && box.x1 <= box.x2 && box.y1 <= box.y2;
}

Box clamped(const Box& box, float right, float bottom) {
  return {std::clamp(box.x1, 0.0F, right), std::clamp(box.y1, 0.0F, bottom), std::clamp(box.x2, 0.0F, right),
          std::clamp(box.y2, 0.0F, bottom)};
}

}  // namespace

std::optional<Box> read_box(std::span<const float, 4> numbers, const BoxFormat& format,
                            const SampleLayout& input) {
  const auto width = static_cast<float>(input.width);
  const auto height = static_cast<float>(input.height);
  Box box = corners_of(numbers, format.form);
  if (format.unit == BoxUnit::kFractions) {
    box = {box.x1 * width, box.y1 * height, box.x2 * width, box.y2 * height};
  }
  if (!is_plausible(box, input)) return std::nullopt;
  switch (format.edges) {
    case Edges::kOpen: break;
    case Edges::kClamped:
      box = clamped(box, width, height);
      if (box.x2 - box.x1 < 1 || box.y2 - box.y1 < 1) return std::nullopt;
      break;
    case Edges::kLastPixel: box = clamped(box, width - 1, height - 1); break;
    case Edges::kInclusive:
      box = clamped(box, width - 1, height - 1);
      box.x2 += 1;
      box.y2 += 1;
      break;
  }
  return box;
}

float logit_gate(float score) {
  constexpr double kSlack = 1e-4;
  const double least = std::min(double{score}, 1.0) * (1 - kSlack);
  return least > 0 ? static_cast<float>(std::log(least / (1 - least))) : kAnyValue;
}

int position_of_largest(std::span<const float> values) {
  int best = 0;
  float largest = kAnyValue;
  for (int i = 0; i < std::ssize(values); ++i) {
    if (values[i] > largest) {
      largest = values[i];
      best = i;
    }
  }
  return best;
}

void apply_softmax(std::span<float> values) {
  const float largest = std::ranges::max(values);
  float sum = 0;
  for (float& value : values) sum += value = std::exp(value - largest);
  for (float& value : values) value /= sum;
}

}  // namespace kiln
