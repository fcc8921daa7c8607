#include "vision/frames/samples.h"

#include <cstring>

#include "base/tensor.h"

namespace kiln {

bool OutputDivision::is_contiguous() const {
  return std::all_of(shape.begin(), shape.begin() + axis.value_or(0), [](int64_t size) { return size == 1; });
}

std::vector<OutputDivision> divide_outputs(const Engine& engine) {
  const TensorInfo& input = engine.inputs()[0];
  const int64_t batch = input.shape[0];
  std::vector<OutputDivision> divisions;
  for (const TensorInfo& output : engine.outputs()) {
    OutputDivision& division = divisions.emplace_back(OutputDivision{.shape = output.shape});
    if (batch == 1) continue;
    division.axis = output.batch_axis;
    // An engine of one batch size does not know where its samples go. Models put them first.
    if (!input.batch_axis && !output.shape.empty() && output.shape[0] % batch == 0) division.axis = 0;
    if (division.axis == output.counted_axis) division.axis.reset();
    if (division.axis) division.shape[*division.axis] /= batch;
  }
  return divisions;
}

Tensor sample_of(const Tensor& output, const OutputDivision& division, int64_t sample) {
  if (!division.axis) return output;
  const int axis = *division.axis;
  Shape shape = output.shape();
  shape[axis] = division.shape[axis];
  const Ints strides = row_major_strides(output.shape());
  const int64_t offset = sample * shape[axis] * strides[axis];
  if (division.is_contiguous()) {
    const auto owner = std::make_shared<Tensor>(output);
    return {
        output.type(), shape, {owner, static_cast<char*>(owner->data()) + offset * size_of(output.type())}};
  }
  Tensor part(output.type(), shape);
  copy_strided(output, offset, strides, part);
  return part;
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  std::memcpy(copy.data(), tensor.data(), tensor.byte_size());
  return copy;
}

}  // namespace kiln
