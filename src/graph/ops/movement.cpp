#include "graph/ops/movement.h"

#include <numeric>

#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

Slice::Range clamp_range(int64_t start, int64_t end, int64_t step, int64_t size) {
  if (step == 0) fail("a step is 0");
  if (size == 0) return {0, 1, 0};
  step = std::clamp(step, -kMaxElements, kMaxElements);
  if (start < 0) start += size;
  if (end < 0) end += size;
  start = std::clamp<int64_t>(start, 0, step > 0 ? size : size - 1);
  end = step > 0 ? std::clamp<int64_t>(end, 0, size) : std::clamp<int64_t>(end, -1, size - 1);
  const int64_t count = ceil_div(std::max<int64_t>(0, step > 0 ? end - start : start - end), std::abs(step));
  // A step that is never taken may be huge, and must not reach the strides.
  return {count > 0 ? start : 0, std::abs(step) >= size ? 1 : step, count};
}

std::vector<Slice> split_as_slices(const Split& op, const Shape& input) {
  const int64_t size = input[normalize_axis(op.axis, input.size())];
  Ints sizes = op.split;
  if (sizes.empty()) {
    if (op.num_outputs < 1 || op.num_outputs > 1 << 16) fail("it cannot make {} parts", op.num_outputs);
    sizes.assign(op.num_outputs, ceil_div(size, op.num_outputs));
    sizes.back() = size - sizes[0] * (op.num_outputs - 1);
  }
  std::vector<Slice> slices;
  int64_t start = 0;
  for (const int64_t part : sizes) {
    if (part < 0 || part > size - start) break;
    slices.push_back({{start}, {start + part}, {op.axis}});
    start += part;
  }
  if (slices.size() != sizes.size() || start != size) {
    fail("it cannot split axis {} of {} into {}", op.axis, to_string(input), to_string(Attribute(sizes)));
  }
  return slices;
}

}  // namespace

Ints identity_permutation(size_t rank) {
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Ints Transpose::permutation(size_t rank) const {
  Ints axes = identity_permutation(rank);
  if (perm.empty()) return {axes.rbegin(), axes.rend()};
  if (!std::ranges::is_permutation(perm, axes)) {
    fail("{} is not an order of {} axes", to_string(Attribute(perm)), rank);
  }
  return perm;
}

TensorTypes Transpose::infer(InputTypes inputs) const {
  return {{inputs[0].type, permuted(inputs[0].shape, permutation(inputs[0].shape.size()))}};
}

void Transpose::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  copy_strided(inputs[0], 0, permuted(row_major_strides(shape), permutation(shape.size())), outputs[0]);
}

std::vector<Slice::Range> Slice::ranges(const Shape& input) const {
  const auto matches = [&](const Ints& list) { return list.empty() || list.size() == starts.size(); };
  if (ends.size() != starts.size() || !matches(axes) || !matches(steps)) {
    fail("its starts, ends, axes and steps differ in number");
  }
  std::vector<Range> result;
  for (const int64_t size : input) result.push_back({0, 1, size});
  for (int64_t i = 0; i < starts.size(); ++i) {
    const int axis = normalize_axis(axes.empty() ? i : axes[i], input.size());
    result[axis] = clamp_range(starts[i], ends[i], steps.empty() ? 1 : steps[i], input[axis]);
  }
  return result;
}

void Slice::fields(Fields& field) {
  field("starts", starts);
  field.sizing("ends", ends);
  field("axes", axes);
  field("steps", steps);
}

TensorTypes Slice::infer(InputTypes inputs) const {
  Shape output;
  for (const Range& range : ranges(inputs[0].shape)) output.push_back(range.count);
  return {{inputs[0].type, output}};
}

void Slice::evaluate(Inputs inputs, Outputs outputs) const {
  const std::vector<Range> taken = ranges(inputs[0].shape());
  Ints strides = row_major_strides(inputs[0].shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < taken.size(); ++axis) {
    offset += taken[axis].start * strides[axis];
    strides[axis] *= taken[axis].step;
  }
  copy_strided(inputs[0], offset, strides, outputs[0]);
}

Replacement Slice::decompose(Emitter& emitter, const ValueIds& inputs) const {
  Slice plain;
  for (const auto& [start, step, count] : ranges(emitter.shape_of(inputs[0]))) {
    const int64_t end = start + step * count;
    plain.starts.push_back(start);
    plain.ends.push_back(end < 0 ? INT64_MIN : end);  // A small negative end would count from the back.
    plain.steps.push_back(step);
  }
  if (axes.empty() && plain.starts == starts && plain.steps == steps) return std::nullopt;
  return {{emitter.emit(plain, inputs)}};
}

void Split::fields(Fields& field) {
  field("axis", axis);
  field("split", split);
  field("num_outputs", num_outputs);
}

TensorTypes Split::infer(InputTypes inputs) const {
  TensorTypes outputs;
  for (const Slice& slice : split_as_slices(*this, inputs[0].shape))
    outputs.push_back(slice.infer(inputs)[0]);
  return outputs;
}

void Split::evaluate(Inputs inputs, Outputs outputs) const {
  const std::vector<Slice> slices = split_as_slices(*this, inputs[0].shape());
  for (size_t i = 0; i < slices.size(); ++i) slices[i].evaluate(inputs, outputs.subspan(i, 1));
}

Replacement Split::decompose(Emitter& emitter, const ValueIds& inputs) const {
  ValueIds parts;
  for (const Slice& slice : split_as_slices(*this, emitter.shape_of(inputs[0]))) {
    parts.push_back(emitter.emit(slice, inputs));
  }
  return parts;
}

TensorTypes Concat::infer(InputTypes inputs) const {
  TensorType output = inputs[0];
  const int along = normalize_axis(axis, output.shape.size());
  for (const TensorType& part : inputs.subspan(1)) {
    if (part.type != output.type)
      fail("it cannot join {} and {}", to_string(output.type), to_string(part.type));
    const auto refuse = [&](const std::string& reason) {
      fail("it cannot join {} and {} along axis {}: {}", to_string(inputs[0].shape), to_string(part.shape),
           along, reason);
    };
    if (part.shape.size() != output.shape.size()) refuse("their ranks differ");
    for (int i = 0; i < part.shape.size(); ++i) {
      if (i != along && part.shape[i] != output.shape[i]) {
        refuse(fmt::format("axis {} has {} against {}", i, output.shape[i], part.shape[i]));
      }
    }
    output.shape[along] += part.shape[along];
  }
  return {output};
}

void Concat::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = outputs[0].shape();
  const int64_t rows = element_count(std::span(shape).first(normalize_axis(axis, shape.size())));
  auto* to = static_cast<char*>(outputs[0].data());
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& part : inputs) {
      const size_t bytes = part.byte_size() / rows;
      to = std::copy_n(static_cast<const char*>(part.data()) + row * bytes, bytes, to);
    }
  }
}

void Expand::evaluate(Inputs inputs, Outputs outputs) const {
  copy_strided(inputs[0], 0, broadcast_strides(inputs[0].shape(), outputs[0].shape()), outputs[0]);
}

TensorTypes Reorg::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Shape& x = inputs[0].shape;
  if (x.size() != 4 || stride < 1 || stride > 1 << 12 || x[1] % (stride * stride) != 0 ||
      x[2] % stride != 0 || x[3] % stride != 0) {
    fail("a stride of {} does not divide the input {}", stride, to_string(x));
  }
  return {{inputs[0].type, {x[0], x[1] * stride * stride, x[2] / stride, x[3] / stride}}};
}

void Reorg::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const int64_t planes = shape[1] / (stride * stride);
  Ints index(4);
  for (float& y : outputs[0].values<float>()) {
    const int64_t phase = index[1] / planes;
    const int64_t row =
        (index[0] * planes + index[1] % planes) * shape[2] * stride + index[2] * stride + phase / stride;
    y = inputs[0].values<float>()[(row * shape[3] + index[3]) * stride + phase % stride];
    next_index(index, shape);
  }
}

Replacement Reorg::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const TensorType input = emitter.type_of(inputs[0]);
  const Shape& x = input.shape;
  const ValueId view =
      emit_reshape(emitter, inputs[0], {x[0], x[1] / (stride * stride), x[2], stride, x[3], stride});
  const ValueId phases_first = emitter.emit(Transpose{{0, 3, 5, 1, 2, 4}}, {view});
  return {{emit_reshape(emitter, phases_first, infer({&input, 1})[0].shape)}};
}

}  // namespace kiln
