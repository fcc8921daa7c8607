#include "backends/cpu/panels.h"

#include "backends/cpu/partition.h"

namespace kiln::cpu {

void Panels::pack(Source matrix, Source bias, float padding, float* memory) const {
  for_each_panel([&](int64_t first, int64_t width, int64_t offset) {
    float* panel = memory + offset;
    const int64_t count = std::min(width, size_.columns - first);
    std::fill_n(panel, count == width ? width : (1 + size_.rows) * width, 0.F);
    std::fill(panel + count, panel + width, padding);
    if (bias.data != nullptr) simd_.copy({1, count}, bias.from(0, first), {panel});
    simd_.copy({size_.rows, count}, matrix.from(0, first), {panel + width, width});
  });
}

void Panels::scale_rows(const float* packed, Source factors, float* memory) const {
  for_each_panel([&](int64_t /*first*/, int64_t width, int64_t offset) {
    std::copy_n(packed + offset, width, memory + offset);
    simd_.binary(BinaryFunction::kMul, {size_.rows, width}, {packed + offset + width, width},
                 {factors.data, factors.pitch, 0}, {memory + offset + width, width});
  });
}

void Panels::multiply(BlockSize size, Source left, const float* packed, const Results& results,
                      std::span<const float> upcoming) const {
  const Partition shares = {std::ssize(upcoming), ceil_div(width_, product_.panel_width)};
  for_each_panel([&](int64_t first, int64_t width, int64_t offset) {
    product_.multiply({.rows = {size.rows, 1, size_.rows, left},
                       .columns = std::min(width, size.columns - first),
                       .weights = packed + offset + width,
                       .bias = packed + offset,
                       .results = results.from(0, first),
                       .upcoming_data = shares.of(upcoming.data(), first / product_.panel_width)});
  });
}

}  // namespace kiln::cpu
