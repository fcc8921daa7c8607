#include "backends/cpu/simd/resizing.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/resizing.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

// Each of these makes line y of the output.

void nearest_line(const Resizing& resizing, const Band& band, int64_t y, Destination output) {
  const Source line = band.input[resizing.vertical.indices[y]];
  const int32_t* columns = resizing.horizontal.indices.data();
  const int64_t channels = resizing.channels;
  const bool is_output_cold = band.is_output_cold;
  const int64_t lead = ceil_div(kOutputLead, channels) * output.pitch;
  for (int64_t x = 0, width = resizing.width; x < width; ++x) {
    const float* from = line.at(columns[x]);
    float* to = output.at(x);
    for_each_vector(channels, [&](int64_t channel, int64_t count) KILN_SIMD_LAMBDA {
      if (is_output_cold) prefetch_later(to + channel, lead);
      store(load(from + channel, count), to + channel, count);
    });
  }
}

void bilinear_line(const Resizing& resizing, const Band& band, int64_t y, Destination output) {
  const Source upper = band.input[resizing.vertical.indices[2 * y]];
  const Source lower = band.input[resizing.vertical.indices[2 * y + 1]];
  const Vector upper_weight = splat(resizing.vertical.weights[2 * y]);
  const Vector lower_weight = splat(resizing.vertical.weights[2 * y + 1]);
  const int32_t* columns = resizing.horizontal.indices.data();
  const float* column_weights = resizing.horizontal.weights.data();
  const int64_t channels = resizing.channels;
  for (int64_t x = 0, width = resizing.width; x < width; ++x) {
    const int64_t left = columns[2 * x] * upper.pitch;
    const int64_t right = columns[2 * x + 1] * upper.pitch;
    const Vector left_weight = splat(column_weights[2 * x]);
    const Vector right_weight = splat(column_weights[2 * x + 1]);
    float* to = output.at(x);
    for_each_vector(channels, [&](int64_t channel, int64_t count) KILN_SIMD_LAMBDA {
      const auto across = [&](const float* line) KILN_SIMD_LAMBDA {
        return hn::MulAdd(load(line + right + channel, count), right_weight,
                          hn::Mul(load(line + left + channel, count), left_weight));
      };
      store(hn::MulAdd(across(lower.data), lower_weight, hn::Mul(across(upper.data), upper_weight)),
            to + channel, count);
    });
  }
}

void any_line(const Resizing& resizing, const Band& band, int64_t y, Destination output) {
  const ResizeTaps& vertical = resizing.vertical;
  const ResizeTaps& horizontal = resizing.horizontal;
  for (int64_t x = 0; x < resizing.width; ++x) {
    for_each_vector(resizing.channels, [&](int64_t channel, int64_t count) KILN_SIMD_LAMBDA {
      Vector sum = splat(0);
      for (int64_t i = y * vertical.count; i < (y + 1) * vertical.count; ++i) {
        const Source line = band.input[vertical.indices[i]];
        Vector across = splat(0);
        for (int64_t j = x * horizontal.count; j < (x + 1) * horizontal.count; ++j) {
          const Vector pixel = load(line.at(horizontal.indices[j]) + channel, count);
          across = hn::MulAdd(pixel, splat(horizontal.weights[j]), across);
        }
        sum = hn::MulAdd(across, splat(vertical.weights[i]), sum);
      }
      store(sum, output.at(x) + channel, count);
    });
  }
}

void resize(const Resizing& resizing, const Band& band) {
  const int64_t taps = resizing.vertical.count == resizing.horizontal.count ? resizing.vertical.count : 0;
  const auto make_line = taps == 1 ? nearest_line : taps == 2 ? bilinear_line : any_line;
  for (int64_t i = 0; i < band.lines.count; ++i)
    make_line(resizing, band, band.lines.first + i, band.results.output.from(i * resizing.width));
}

constexpr ResizingLoops kLoops = {resize};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::ResizingLoops& kiln::cpu::select_resizing_loops() { return KILN_SELECT(kLoops); }
#endif
