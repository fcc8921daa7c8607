// Makes a batch of an engine's input from frames. Each thread makes one pixel.
#pragma once

#include "common.cuh"
#include "frames/jobs.h"

namespace kiln::cuda {

/// Adds the plane's components at one pixel of the resized picture to `sums`.
template <int kComponents>
KILN_INLINE void add_resized(const PlaneSource& plane, int x, int y, float* sums) {
  const TapSpan columns = plane.columns.spans[x];
  const TapSpan rows = plane.rows.spans[y];
  const float* column_weights = plane.columns.weights + x * plane.columns.pitch;
  const float* row_weights = plane.rows.weights + y * plane.rows.pitch;
  const int pixel_bytes = plane.pixel_bytes;
  const int64_t stride = plane.stride;
  const uint8_t* row = plane.origin + rows.first * stride + columns.first * pixel_bytes;
  // Most filters have two taps, for which unrolling only adds work.
#pragma unroll 1
  for (int i = 0; i < rows.count; ++i, row += stride) {
    float line[kComponents] = {};
#pragma unroll 1
    for (int j = 0; j < columns.count; ++j) {
      const float weight = __ldg(column_weights + j);
#pragma unroll
      for (int c = 0; c < kComponents; ++c) line[c] += weight * __ldg(row + j * pixel_bytes + c);
    }
    const float weight = __ldg(row_weights + i);
#pragma unroll
    for (int c = 0; c < kComponents; ++c) sums[c] += weight * line[c];
  }
}

KILN_INLINE void resize_pixel(const PictureJob& job, int x, int y, float* components) {
  if (job.planes == Planes::kThreeInOne) return add_resized<3>(job.sources[0], x, y, components);
  add_resized<1>(job.sources[0], x, y, components);
  if (job.planes == Planes::kOneAndTwo) {
    add_resized<2>(job.sources[1], x, y, components + 1);
  } else if (job.planes == Planes::kThree) {
    add_resized<1>(job.sources[1], x, y, components + 1);
    add_resized<1>(job.sources[2], x, y, components + 2);
  }
}

KILN_INLINE float clamp_to_byte(float value) { return fminf(fmaxf(value, 0.0F), 255.0F); }

KILN_INLINE void store_element(const PictureArguments& arguments, int64_t index, float value) {
  if (arguments.type == Element::kFloat32) {
    static_cast<float*>(arguments.input)[index] = value;
  } else if (arguments.type == Element::kFloat16) {
    static_cast<Half*>(arguments.input)[index] = convert<Half>(value);
  } else {
    static_cast<uint8_t*>(arguments.input)[index] = static_cast<uint8_t>(clamp_to_byte(value + 0.5F));
  }
}

extern "C" __global__ __launch_bounds__(kPictureTileWidth* kPictureTileHeight) void make_pictures(
    const PictureArguments arguments) {
  const int x = blockIdx.x * kPictureTileWidth + threadIdx.x;
  const int y = blockIdx.y * kPictureTileHeight + threadIdx.y;
  if (x >= arguments.width || y >= arguments.height) return;
  const PictureJob& job = arguments.jobs[blockIdx.z];
  const bool is_picture =
      x >= job.left && x < job.left + job.width && y >= job.top && y < job.top + job.height;
  float components[3] = {};
  if (is_picture) resize_pixel(job, x - job.left, y - job.top, components);

  const int area = arguments.height * arguments.width;
  const int pixel = y * arguments.width + x;
  // All loads come before the first store, which for all that the compiler knows could change the job.
  float values[3];
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    const Formula& formula = job.formulas[c];
    float value = is_picture ? formula.bias : job.padding;
#pragma unroll
    for (int i = 0; i < 3; ++i) value += formula.weights[i] * components[i];
    value = clamp_to_byte(value);
    if (job.mean != nullptr && c < arguments.channels) value -= job.mean[c * area + pixel];
    values[c] = formula.gain * value + formula.offset;
  }
  const int64_t first = int64_t(blockIdx.z) * arguments.channels * area + pixel * arguments.pixel_stride;
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    if (c < arguments.channels) store_element(arguments, first + c * arguments.channel_stride, values[c]);
  }
}

}  // namespace kiln::cuda
