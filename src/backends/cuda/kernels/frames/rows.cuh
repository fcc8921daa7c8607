// Picks out the rows of an engine's outputs that pass a threshold. A block takes one tile of one job, and
// keeps the order of its rows; the host puts the tiles in order.
#pragma once

#include "common.cuh"
#include "frames/jobs.h"

namespace kiln::cuda {

/// Calls `body` with the field's first element.
template <class Body>
KILN_INLINE void visit_field(const FieldSource& field, const Body& body) {
  switch (field.type) {
    case Element::kFloat32: return body(static_cast<const float*>(field.first));
    case Element::kFloat16: return body(static_cast<const Half*>(field.first));
    case Element::kInt64: return body(static_cast<const int64_t*>(field.first));
    case Element::kInt32: return body(static_cast<const int32_t*>(field.first));
    case Element::kInt8: return body(static_cast<const int8_t*>(field.first));
    case Element::kUint8:
    case Element::kBool: return body(static_cast<const uint8_t*>(field.first));
  }
}

KILN_INLINE int64_t start_of_row(const FieldSource& field, int row, int inner_rows) {
  return row / inner_rows * field.row_strides[0] + row % inner_rows * field.row_strides[1];
}

/// Whether this thread's row, if it has one, is taken.
KILN_INLINE bool judge_rows(const RowJob& job, int first_row, int rows) {
  __shared__ int64_t starts[kRowsInTile];
  __shared__ bool taken[kRowsInTile];
  const FieldSource gate = job.gate;
  const float threshold = job.threshold;
  const int thread = threadIdx.x;
  starts[thread] = start_of_row(gate, first_row + thread, job.inner_rows);
  taken[thread] = false;
  __syncthreads();
  // Neighbouring threads read neighbouring numbers, whichever way those run.
  visit_field(gate, [&](const auto* first) {
    if (gate.stride == 1) {
#pragma unroll 8
      for (int i = thread; i < rows * gate.count; i += kRowsInTile) {
        const int row = i / gate.count;
        if (convert<float>(first[starts[row] + i % gate.count]) >= threshold) taken[row] = true;
      }
    } else if (thread < rows) {
      bool passes = false;
#pragma unroll 16
      for (int i = 0; i < gate.count; ++i)
        passes |= convert<float>(first[starts[thread] + i * gate.stride]) >= threshold;
      taken[thread] = passes;
    }
  });
  __syncthreads();
  return taken[thread];
}

/// Lists the rows that are taken, in order, and counts them.
KILN_INLINE int list_rows(bool is_taken, int row, int* list) {
  __shared__ int warp_counts[kRowsInTile / kWarpSize];
  const int warp = threadIdx.x / kWarpSize;
  const uint32_t votes = __ballot_sync(~0U, is_taken);
  if (threadIdx.x % kWarpSize == 0) warp_counts[warp] = __popc(votes);
  __syncthreads();
  int position = __popc(votes & ((1U << threadIdx.x % kWarpSize) - 1));
  int count = 0;
  for (int i = 0; i < kRowsInTile / kWarpSize; ++i) {
    if (i < warp) position += warp_counts[i];
    count += warp_counts[i];
  }
  if (is_taken) list[position] = row;
  __syncthreads();
  return count;
}

extern "C" __global__ __launch_bounds__(kRowsInTile) void pick_rows(const RowArguments arguments) {
  __shared__ int list[kRowsInTile];
  __shared__ uint64_t start;
  const RowJob& job = arguments.jobs[blockIdx.x];
  const int first_row = blockIdx.y * kRowsInTile;
  if (first_row >= job.rows) return;
  const bool is_taken = judge_rows(job, first_row, min(job.rows - first_row, kRowsInTile));
  const int count = list_rows(is_taken, first_row + threadIdx.x, list);

  const int width = job.width;
  const uint64_t words = uint64_t(count) * (1 + width);
  if (threadIdx.x == 0) {
    start = count > 0 ? atomicAdd(arguments.claimed, words) : 0;
    job.answers[blockIdx.y] = {static_cast<uint32_t>(start), count};
  }
  __syncthreads();
  if (count == 0 || start + words > arguments.capacity) return;

  if (threadIdx.x < count) arguments.words[start + threadIdx.x] = list[threadIdx.x];
  uint32_t* columns = arguments.words + start + count;
  for (int f = 0; f < job.field_count; ++f) {
    const FieldSource field = job.fields[f];
    const int inner_rows = job.inner_rows;
    visit_field(field, [&](const auto* first) {
      for (int i = threadIdx.x; i < count * field.count; i += kRowsInTile) {
        const int position = i / field.count;
        const int column = i % field.count;
        const auto number = first[start_of_row(field, list[position], inner_rows) + column * field.stride];
        columns[position * width + column] = __float_as_uint(convert<float>(number));
      }
    });
    columns += field.count;
  }
}

}  // namespace kiln::cuda
