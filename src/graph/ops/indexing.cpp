#include "graph/ops/indexing.h"

#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/table_size.h"

namespace kiln {

TensorTypes Gather::infer(InputTypes inputs) const {
  const Shape& data = inputs[0].shape;
  const TensorType& indices = inputs[1];
  if (indices.type != DataType::kInt64 && indices.type != DataType::kInt32) {
    fail("the indices are {}, not int32 or int64", to_string(indices.type));
  }
  const int along = normalize_axis(axis, data.size());
  if (data[along] == 0) fail("axis {} of {} is empty", along, to_string(data));
  Shape output = data;
  output.insert(output.erase(output.begin() + along), indices.shape.begin(), indices.shape.end());
  return {{inputs[0].type, output}};
}

void Gather::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const int along = normalize_axis(axis, shape.size());
  const int64_t size = shape[along];
  const size_t bytes = row_major_strides(shape)[along] * size_of(inputs[0].type());
  const Ints indices = to_vector<int64_t>(inputs[1]);
  auto* to = static_cast<char*>(outputs[0].data());
  for (int64_t row = 0; row < element_count(std::span(shape).first(along)); ++row) {
    for (const int64_t index : indices) {
      const int64_t position = std::clamp<int64_t>(index < 0 ? index + size : index, 0, size - 1);
      to = std::copy_n(static_cast<const char*>(inputs[0].data()) + (row * size + position) * bytes, bytes,
                       to);
    }
  }
}

Replacement Gather::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const Tensor constant = emitter.constant_of(inputs[1]);
  if (!constant) return std::nullopt;
  const TensorType types[] = {emitter.type_of(inputs[0]), emitter.type_of(inputs[1])};
  const int64_t size = types[0].shape[normalize_axis(axis, types[0].shape.size())];
  const Ints indices = to_vector<int64_t>(constant);
  for (const int64_t index : indices) {
    if (index < -size || index >= size) fail("index {} is out of range for an axis of {}", index, size);
  }
  if (indices.size() != 1) return std::nullopt;
  const int64_t start = (indices[0] + size) % size;
  const ValueId slice = emitter.emit(Slice{{start}, {start + 1}, {axis}}, {inputs[0]});
  return {{emit_reshape(emitter, slice, infer(types)[0].shape)}};
}

std::span<const std::string_view> enum_names(PadMode) {
  static constexpr std::string_view kNames[] = {"constant", "reflect", "edge", "wrap"};
  return kNames;
}

std::vector<Pad::Margins> Pad::margins(size_t rank) const {
  const Ints padded = axes.empty() ? identity_permutation(rank) : axes;
  if (pads.size() != 2 * padded.size())
    fail("'pads' needs {} values but has {}", 2 * padded.size(), pads.size());
  for (const int64_t amount : pads) {
    if (amount < -kMaxElements || amount > kMaxElements) fail("a padding of {} is too large", amount);
  }
  std::vector<Margins> result(rank);
  for (size_t i = 0; i < padded.size(); ++i)
    result[normalize_axis(padded[i], rank)] = {pads[i], pads[padded.size() + i]};
  return result;
}

Ints Pad::sources(const Shape& input, size_t axis) const {
  const auto [before, after] = margins(input.size())[axis];
  // Cropping comes first: what is cut off is not reflected or repeated.
  const int64_t first = std::max<int64_t>(0, -before);
  const int64_t size = input[axis] - first - std::max<int64_t>(0, -after);
  const auto modulo = [](int64_t x, int64_t period) { return (x % period + period) % period; };
  const auto source = [&](int64_t x) -> int64_t {
    if (x >= 0 && x < size) return first + x;
    if (mode == PadMode::kConstant) return -1;
    if (mode == PadMode::kWrap) return first + modulo(x, size);
    if (mode == PadMode::kEdge || size == 1) return first + std::clamp<int64_t>(x, 0, size - 1);
    const int64_t phase = modulo(x, 2 * (size - 1));
    return first + std::min(phase, 2 * (size - 1) - phase);
  };
  Ints result(input[axis] + before + after);
  for (int64_t i = 0; i < result.size(); ++i) result[i] = source(i - std::max<int64_t>(0, before));
  return result;
}

void Pad::fields(Fields& field) {
  field("pads", pads);
  field("mode", mode);
  field("value", value);
  field("axes", axes);
}

TensorTypes Pad::infer(InputTypes inputs) const {
  TensorType output = inputs[0];
  const std::vector<Margins> added = margins(output.shape.size());
  for (size_t axis = 0; axis < added.size(); ++axis) {
    const auto [before, after] = added[axis];
    const int64_t kept = output.shape[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    output.shape[axis] += before + after;
    // Only a constant can be padded onto nothing.
    if (output.shape[axis] < 0 || (kept < 1 && mode != PadMode::kConstant)) {
      fail("nothing is left of axis {} of {}", axis, to_string(inputs[0].shape));
    }
    if (before != 0 || after != 0) require_table_size(output.shape[axis], "results along one axis");
  }
  return {output};
}

void Pad::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  std::vector<Ints> maps;
  for (size_t axis = 0; axis < shape.size(); ++axis) maps.push_back(sources(shape, axis));
  visit_type(inputs[0].type(), [&]<class T>(T) {
    Ints index(shape.size());
    for (T& y : outputs[0].values<T>()) {
      int64_t position = 0;
      bool inside = true;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        inside = inside && maps[axis][index[axis]] >= 0;
        position = position * shape[axis] + maps[axis][index[axis]];
      }
      y = inside ? inputs[0].values<T>()[position] : convert_element<T>(value);
      next_index(index, outputs[0].shape());
    }
  });
}

}  // namespace kiln
