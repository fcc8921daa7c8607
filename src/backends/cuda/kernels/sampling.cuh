// GridSample and RoiAlign, as graph/ops/sampling.cpp defines them. A thread's lanes are channels. Products
// that decide a position are rounded before they are added to, so that ties fall as they do on the host.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// A pixel along one axis, which is -1 outside the image.
struct SampleTap {
  Index position;
  float weight;
};

/// NaN becomes `low`.
KILN_INLINE float confine(float value, float low, float high) {
  return value > low ? fminf(value, high) : low;
}

KILN_INLINE float cubic_weight(float distance) {
  constexpr float kA = -0.75F;
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : ((distance - 5) * distance + 8) * distance * kA - 4 * kA;
}

template <class Config>
KILN_INLINE Index padded(Index position, Index size) {
  if (position >= 0 && position < size) return position;
  if (Config::kPadsWithZeros) return -1;
  if (!Config::kReflects || size == 1) return position < 0 ? 0 : size - 1;
  const Index period = 2 * (Config::kAlignsCorners ? size - 1 : size);
  Index phase = position % period;
  if (phase < 0) phase += period;
  return phase < size ? phase : period - phase - (Config::kAlignsCorners ? 0 : 1);
}

/// Config::kAxisTaps is 1 for the nearest pixel, 2 for linear and 4 for cubic interpolation.
template <class Config>
KILN_INLINE Array<SampleTap, Config::kAxisTaps> grid_taps(float coordinate, Index size) {
  constexpr int kCount = Config::kAxisTaps;
  constexpr float kFarthest = 1 << 30;
  const float scaled = __fmul_rn(coordinate + 1, float(Config::kAlignsCorners ? size - 1 : size));
  const float centre = confine((Config::kAlignsCorners ? scaled : scaled - 1) / 2, -kFarthest, kFarthest);
  const float whole = kCount == 1 ? rintf(centre) : floorf(centre);
  Array<SampleTap, kCount> taps;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int step = kCount == 4 ? i - 1 : i;
    const float distance = fabsf(step - (centre - whole));
    taps[i].position = padded<Config>(Index(whole) + step, size);
    taps[i].weight = kCount == 1 ? 1 : kCount == 2 ? 1 - distance : cubic_weight(distance);
  }
  return taps;
}

/// The grid is laid over the output's shape, and a point's coordinates are kCoordinateStride apart.
template <class Config>
KILN_INLINE void grid_sample(const Arguments& arguments) {
  for_each_output<Config>(arguments, [&](const auto& position) {
    constexpr int kLanes = Config::kWalk.lanes;
    constexpr int kAxes = Config::kSpatialAxes;
    constexpr auto kSizes = Config::kImageShape;
    constexpr Extent kCoordinateStride = Config::kCoordinateStride;
    const Tensor<Config::kImage> image(arguments.inputs[0], arguments.batch);
    const Tensor<Config::kGrid> grid(arguments.inputs[1], arguments.batch);
    Array<Array<SampleTap, Config::kAxisTaps>, kAxes> taps;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      const Index offset = grid.offset(position) + (kAxes - 1 - axis) * kCoordinateStride.at(arguments.batch);
      taps[axis] = grid_taps<Config>(convert<float>(grid[offset]), kSizes[2 + axis].at(arguments.batch));
    }

    Array<float, kLanes> sum = {};
#pragma unroll(Config::kTaps <= 16 ? Config::kTaps : 1)
    for (int combination = 0; combination < Config::kTaps; ++combination) {
      auto source = position;
      float weight = 1;
      bool inside = true;
      Index digits = combination;
#pragma unroll
      for (int axis = kAxes - 1; axis >= 0; --axis) {
        const SampleTap tap = taps[axis][take_digit(digits, Config::kAxisTaps)];
        source[2 + axis] = tap.position;
        weight *= tap.weight;
        inside = inside && tap.position >= 0;
      }
      if (!inside) continue;
      const auto values = image.template load<float, kLanes>(image.offset(source));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) sum[lane] += weight * values[lane];
    }
    return sum;
  });
}

/// The samples of one bin along one axis, of which those from `first` to before `end` are worth a visit.
struct BinSamples {
  Index size;
  float start;
  float step;
  int count;
  int first;
  int end;

  KILN_INLINE Array<SampleTap, 2> taps(int sample) const {
    const float centre = start + __fmul_rn(sample + 0.5F, step);
    const float inside = confine(centre, 0, float(size - 1));
    const Index before = math::min(Index(inside), Index(size - 1));
    const float fraction = inside - float(before);
    Array<SampleTap, 2> result;
    result[0] = {centre >= -1 && centre <= float(size) ? before : Index(-1), 1 - fraction};
    result[1] = {math::min(Index(before + 1), Index(size - 1)), fraction};
    return result;
  }
};

template <class Config>
KILN_INLINE BinSamples bin_samples(float low, float high, Index bin, float bins, Index size) {
  constexpr int kRatio = Config::kSamplingRatio;
  constexpr float kMostSamples = 1 << 22;
  constexpr float kShift = Config::kHalfPixel ? 0.5F : 0.0F;
  const float origin = __fmul_rn(low, Config::scale()) - kShift;
  const float length = __fmul_rn(high, Config::scale()) - kShift - origin;
  const float bin_length = (!Config::kHalfPixel && length < 1 ? 1.0F : length) / bins;
  const float start = origin + __fmul_rn(float(bin), bin_length);
  if constexpr (kRatio > 0) {
    return {size, start, bin_length / kRatio, kRatio, 0, kRatio};
  } else {
    const float count = confine(ceilf(bin_length), 0, kMostSamples);
    const float step = bin_length / fmaxf(count, 1);
    const int first = int(confine((-1 - start) / step - 2, 0, count));
    const int end = int(confine((float(size) - start) / step + 3, 0, count));
    return {size, start, step, int(count), first, end};
  }
}

template <class Config>
KILN_INLINE void roi_align(const Arguments& arguments) {
  for_each_output<Config>(arguments, [&](const auto& position) {
    constexpr int kLanes = Config::kWalk.lanes;
    constexpr auto kSizes = Config::kImageShape;
    const int batch = arguments.batch;
    const Tensor<Config::kImage> image(arguments.inputs[0], batch);
    const Tensor<Config::kRegions> regions(arguments.inputs[1], batch);
    const Tensor<Config::kOwners> owners(arguments.inputs[2], batch);
    Array<float, 4> box;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      box[i] = convert<float>(regions[position[0] * regions.stride(0) + i * regions.stride(1)]);
    const BinSamples rows =
        bin_samples<Config>(box[1], box[3], position[2], Config::kBinRows, kSizes[2].at(batch));
    const BinSamples columns =
        bin_samples<Config>(box[0], box[2], position[3], Config::kBinColumns, kSizes[3].at(batch));
    const int64_t owner = owners[position[0] * owners.stride(0)];
    auto source = position;
    source[0] = Index(math::min(math::max(owner, int64_t()), int64_t(kSizes[0].at(batch) - 1)));

    auto result = splat<kLanes>(Config::kTakesMaximum ? -math::infinity() : 0.0F);
    bool is_inside = rows.first < rows.end && columns.first < columns.end;
    for (int row = rows.first; row < rows.end; ++row) {
      const auto ys = rows.taps(row);
      for (int column = columns.first; column < columns.end; ++column) {
        const auto xs = columns.taps(column);
        if (ys[0].position < 0 || xs[0].position < 0) {
          is_inside = false;
          continue;
        }
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          source[2] = ys[corner / 2].position;
          source[3] = xs[corner % 2].position;
          const float weight = ys[corner / 2].weight * xs[corner % 2].weight;
          const auto values = image.template load<float, kLanes>(image.offset(source));
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            const float term = weight * values[lane];
            result[lane] = Config::kTakesMaximum ? fmaxf(result[lane], term) : result[lane] + term;
          }
        }
      }
    }
    const float share = 1 / fmaxf(float(rows.count) * float(columns.count), 1);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (!Config::kTakesMaximum) result[lane] *= share;
      if (Config::kTakesMaximum && !is_inside) result[lane] = fmaxf(result[lane], 0);
    }
    return result;
  });
}

}  // namespace kiln::cuda
