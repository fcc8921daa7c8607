#include "image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace kiln {
namespace {

constexpr double kLanczosLobes = 3;
/// A pixel that weighs less is not read.
constexpr double kNoWeight = 1e-9;

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

/// A filter, at the width that a mapping gives it.
class Window {
 public:
  /// `step` source pixels make one of the result.
  Window(const AxisMapping& mapping, double step) : filter_(mapping.filter) {
    if (mapping.is_antialiased || filter_ == Filter::kSupersample || filter_ == Filter::kLanczos)
      width_ = std::max(step, 1.0);
  }

  /// The distance from which pixels weigh nothing.
  double reach() const {
    switch (filter_) {
      case Filter::kNearest: return 0.5;
      case Filter::kCubic: return 2 * width_;
      case Filter::kSupersample: return (width_ + 1) / 2;
      case Filter::kLanczos: return kLanczosLobes * width_;
      case Filter::kBilinear: break;
    }
    return width_;
  }

  /// For a distance within reach.
  double weight(double distance) const {
    const double x = distance / width_;
    switch (filter_) {
      case Filter::kNearest: return 1;
      case Filter::kCubic: return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
      case Filter::kSupersample: return std::min(reach() - distance, 1.0);
      case Filter::kLanczos: return sinc(x) * sinc(x / kLanczosLobes);
      case Filter::kBilinear: break;
    }
    return 1 - x;
  }

 private:
  Filter filter_;
  double width_ = 1;
};

}  // namespace

void Taps::update(const AxisMapping& wanted) {
  if (wanted == mapping) return;
  const double subsampling = wanted.subsampling;
  const Window window(wanted, wanted.source_size / subsampling / wanted.resized_size);
  const double reach = window.reach();
  const int lowest = wanted.source_start / wanted.subsampling;
  const int limit = (wanted.source_start + wanted.source_size - 1) / wanted.subsampling + 1;
  mapping = {};  // In case there is no memory.
  pitch = std::min(static_cast<int>(std::ceil(2 * reach)), limit - lowest);
  widest = 0;
  spans.resize(wanted.wanted_count);
  weights.assign(spans.size() * pitch, 0);

  for (size_t pixel = 0; pixel < spans.size(); ++pixel) {
    // The product comes first, so that a centre on the edge between two pixels is exact.
    const double offset = (wanted.first_wanted + pixel + 0.5) * wanted.source_size / wanted.resized_size;
    const double centre = (wanted.source_start + offset) / subsampling;
    const auto weight = [&](int source) { return window.weight(std::abs(source + 0.5 - centre)); };
    int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), lowest);
    int end = std::min({static_cast<int>(std::floor(centre + reach + 0.5)), first + pitch, limit});
    while (end - first > 1 && std::abs(weight(first)) < kNoWeight) ++first;
    while (end - first > 1 && std::abs(weight(end - 1)) < kNoWeight) --end;

    const std::span<float> shares(&weights[pixel * pitch], end - first);
    float sum = 0;
    for (int source = first; source < end; ++source) sum += shares[source - first] = weight(source);
    for (float& share : shares) share /= sum;
    spans[pixel] = {first, end - first};
    widest = std::max(widest, end - first);
  }
  mapping = wanted;
}

}  // namespace kiln
