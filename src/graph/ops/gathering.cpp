#include "graph/ops/gathering.h"

#include <numeric>
#include <set>

#include "graph/ops/elementwise.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/table_size.h"

namespace kiln {
namespace {

constexpr int64_t kNoAxis = Lookup::kNoAxis;

TensorTypes types_of(Inputs inputs) {
  TensorTypes types;
  for (const Tensor& input : inputs) types.push_back({input.type(), input.shape()});
  return types;
}

TensorTypes types_of(const Emitter& emitter, const ValueIds& inputs) {
  TensorTypes types;
  for (const ValueId input : inputs) types.push_back(emitter.type_of(input));
  return types;
}

/// The data's axes before those chosen, then `listed` axes of the indices, then the data's remaining axes.
/// With `is_batched` the indices have the first group too.
Lookup lookup_of_slices(size_t data_rank, size_t first_axis, size_t depth, size_t listed, bool is_batched) {
  Lookup lookup = {first_axis, depth};
  int64_t index_axis = 0;
  for (size_t axis = 0; axis < data_rank; ++axis) {
    for (size_t i = 0; axis == first_axis && i < listed; ++i) {
      lookup.data_axes.push_back(kNoAxis);
      lookup.index_axes.push_back(index_axis++);
    }
    if (lookup.chooses(axis)) continue;
    lookup.data_axes.push_back(static_cast<int64_t>(axis));
    lookup.index_axes.push_back(is_batched && axis < first_axis ? index_axis++ : kNoAxis);
  }
  return lookup;
}

TensorType gathered_type(const Lookup& lookup, InputTypes inputs) {
  const Shape& data = inputs[0].shape;
  if (inputs[1].type != DataType::kInt64 && inputs[1].type != DataType::kInt32) {
    fail("the indices are {}, not int32 or int64", to_string(inputs[1].type));
  }
  TensorType result = {inputs[0].type, lookup.shape(data, inputs[1].shape)};
  if (element_count(data) == 0 && element_count(result.shape) > 0)
    fail("it has indices into {}, which is empty", to_string(data));
  return result;
}

TensorType scattered_type(const Lookup& lookup, InputTypes inputs) {
  const TensorType wanted = gathered_type(lookup, inputs);
  if (inputs[2].type != wanted.type)
    fail("the data is {} but the updates are {}", to_string(wanted.type), to_string(inputs[2].type));
  if (inputs[2].shape != wanted.shape) {
    fail("the indices call for updates of {}, not {}", to_string(wanted.shape), to_string(inputs[2].shape));
  }
  return inputs[0];
}

/// Calls visit(element, offset in the data, whether its indices were in range) in row-major order.
template <class Visit>
void for_each_element(const Lookup& lookup, Inputs inputs, const Visit& visit) {
  const Shape& data = inputs[0].shape();
  const Shape shape = lookup.shape(data, inputs[1].shape());
  const Ints indices = to_vector<int64_t>(inputs[1]);
  const Ints strides = row_major_strides(data);
  const Ints data_strides = Lookup::spread(strides, lookup.data_axes);
  const Ints index_strides = Lookup::spread(row_major_strides(inputs[1].shape()), lookup.index_axes);
  const int64_t count = element_count(shape);
  Ints position(shape.size());
  const auto offset_by = [&](const Ints& steps) {
    return std::inner_product(position.begin(), position.end(), steps.begin(), int64_t{0});
  };
  for (int64_t element = 0; element < count; ++element, next_index(position, shape)) {
    int64_t offset = offset_by(data_strides);
    bool in_range = true;
    for (size_t i = 0; i < lookup.depth; ++i) {
      const size_t axis = lookup.first_axis + i;
      const int64_t index = indices[offset_by(index_strides) + i];
      in_range = in_range && index >= -data[axis] && index < data[axis];
      offset += clamped_index(index, data[axis]) * strides[axis];
    }
    visit(element, offset, in_range);
  }
}

void gather(const Lookup& lookup, Inputs inputs, Tensor& output) {
  visit_type(output.type(), [&]<class T>(T) {
    const std::span<const T> data = inputs[0].values<T>();
    const std::span<T> result = output.values<T>();
    for_each_element(lookup, inputs,
                     [&](int64_t element, int64_t offset, bool) { result[element] = data[offset]; });
  });
}

void scatter(const Lookup& lookup, ScatterReduction reduction, Inputs inputs, Tensor& output) {
  visit_type(output.type(), [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      const std::span<const T> updates = inputs[2].values<T>();
      const std::span<T> result = output.values<T>();
      std::ranges::copy(inputs[0].values<T>(), result.begin());
      for_each_element(lookup, inputs, [&](int64_t element, int64_t offset, bool in_range) {
        if (in_range) result[offset] = updated(reduction, result[offset], updates[element]);
      });
    }
  });
}

/// The indices counted from the start, if they are constant. Fails on one that is out of range.
template <class Operator>
std::optional<Ints> checked_indices(const Operator& op, const Emitter& emitter, const ValueIds& inputs) {
  const Tensor constant = emitter.constant_of(inputs[1]);
  if (!constant) return std::nullopt;
  const TensorTypes types = types_of(emitter, inputs);
  const Lookup lookup = op.lookup(types);
  Ints indices = to_vector<int64_t>(constant);
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t size = types[0].shape[lookup.first_axis + i % lookup.depth];
    if (indices[i] < -size || indices[i] >= size)
      fail("index {} is out of range for an axis of {}", indices[i], size);
    indices[i] = from_start(indices[i], size);
  }
  return indices;
}

/// For each of `depth` axes a list of distinct positions, if `indices` is all their combinations in order.
std::optional<std::vector<Ints>> as_combinations(const Ints& indices, size_t depth) {
  std::vector<Ints> lists(depth);
  Shape sizes;
  size_t combinations = 1;
  for (size_t axis = 0; axis < depth; ++axis) {
    std::set<int64_t> seen;
    for (size_t i = axis; i < indices.size(); i += depth) {
      if (seen.insert(indices[i]).second) lists[axis].push_back(indices[i]);
    }
    sizes.push_back(std::ssize(seen));
    if (seen.size() > indices.size() / depth / combinations) return std::nullopt;
    combinations *= seen.size();
  }
  if (combinations * depth != indices.size()) return std::nullopt;
  Ints combination(depth);
  for (size_t i = 0; i < indices.size(); i += depth, next_index(combination, sizes)) {
    for (size_t axis = 0; axis < depth; ++axis) {
      if (indices[i + axis] != lists[axis][combination[axis]]) return std::nullopt;
    }
  }
  return lists;
}

/// Writes data[lists[0], lists[1], ...] = updates as slices and concatenations. An axis that is taken whole
/// leaves no trace, so it may be the batch.
class Assignment {
 public:
  Assignment(Emitter& emitter, std::vector<Ints> lists, ScatterReduction reduction)
      : emitter_(emitter), lists_(std::move(lists)), reduction_(reduction) {}

  ValueId emit(ValueId data, ValueId updates, int64_t axis = 0) const {
    if (axis == std::ssize(lists_)) return combine(data, updates);
    const Ints& list = lists_[axis];
    const int64_t size = emitter_.shape_of(data)[axis];
    const auto jumps = [](int64_t a, int64_t b) { return b != a + 1; };
    if (std::ranges::adjacent_find(list, jumps) != list.end()) {
      require_table_size(size, "results along one axis");
      Ints sources = identity_permutation(size);
      for (int64_t i = 0; i < std::ssize(list); ++i) sources[list[i]] = size + i;
      const ValueId changed = emit(pick(data, axis, list), updates, axis + 1);
      return pick(emitter_.emit(Concat{axis}, {data, changed}), axis, sources);
    }
    if (std::ssize(list) == size) return emit(data, updates, axis + 1);
    const int64_t end = list.back() + 1;
    ValueIds parts;
    if (list[0] > 0) parts.push_back(slice(data, axis, 0, list[0]));
    parts.push_back(emit(slice(data, axis, list[0], end), updates, axis + 1));
    if (end < size) parts.push_back(slice(data, axis, end, size));
    return emitter_.emit(Concat{axis}, parts);
  }

 private:
  ValueId slice(ValueId value, int64_t axis, int64_t start, int64_t end) const {
    return emitter_.emit(Slice{{start}, {end}, {axis}}, {value});
  }

  ValueId pick(ValueId value, int64_t axis, const Ints& positions) const {
    return emitter_.emit(Gather{axis},
                         {value, emitter_.emit_constant(make_tensor({std::ssize(positions)}, positions))});
  }

  ValueId combine(ValueId part, ValueId updates) const {
    updates = emit_reshape(emitter_, updates, emitter_.shape_of(part));
    const auto binary = [&](BinaryFunction function) {
      return emitter_.emit(Binary{function}, {part, updates});
    };
    switch (reduction_) {
      case ScatterReduction::kNone: break;
      case ScatterReduction::kAdd: return binary(BinaryFunction::kAdd);
      case ScatterReduction::kMul: return binary(BinaryFunction::kMul);
      case ScatterReduction::kMax: return binary(BinaryFunction::kMax);
      case ScatterReduction::kMin: return binary(BinaryFunction::kMin);
    }
    return updates;
  }

  Emitter& emitter_;
  std::vector<Ints> lists_;
  ScatterReduction reduction_;
};

}  // namespace

std::optional<Lookup> Lookup::of(const Op& op, InputTypes inputs) {
  if (const auto* slices = op.as<Gather>()) {
    const size_t rank = inputs[0].shape.size();
    return lookup_of_slices(rank, normalize_axis(slices->axis, rank), 1, inputs[1].shape.size(), false);
  }
  if (const auto* elements = op.as<GatherElements>()) return elements->lookup(inputs);
  if (const auto* elements = op.as<ScatterElements>()) return elements->lookup(inputs);
  if (const auto* slices = op.as<GatherND>()) return slices->lookup(inputs);
  if (op.as<ScatterND>() != nullptr) return ScatterND::lookup(inputs);
  return std::nullopt;
}

Shape Lookup::shape(const Shape& data, const Shape& indices) const {
  Shape result;
  for (size_t axis = 0; axis < data_axes.size(); ++axis)
    result.push_back(index_axes[axis] == kNoAxis ? data[data_axes[axis]] : indices[index_axes[axis]]);
  return result;
}

Lookup GatherElements::lookup(InputTypes inputs) const {
  const Shape& data = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  const size_t along = normalize_axis(axis, data.size());
  bool fits = indices.size() == data.size();
  for (size_t i = 0; fits && i < data.size(); ++i) fits = i == along || indices[i] <= data[i];
  if (!fits) {
    fail("indices of {} do not fit data of {}: they need its rank, and may be longer only on axis {}",
         to_string(indices), to_string(data), along);
  }
  Lookup result = {along, 1, identity_permutation(data.size()), identity_permutation(data.size())};
  result.data_axes[along] = kNoAxis;
  return result;
}

TensorTypes GatherElements::infer(InputTypes inputs) const { return {gathered_type(lookup(inputs), inputs)}; }

void GatherElements::evaluate(Inputs inputs, Outputs outputs) const {
  gather(lookup(types_of(inputs)), inputs, outputs[0]);
}

Replacement GatherElements::decompose(Emitter& emitter, const ValueIds& inputs) const {
  checked_indices(*this, emitter, inputs);
  return std::nullopt;
}

bool GatherElements::works_along(InputTypes inputs, size_t input, size_t along) const {
  if (lookup(inputs).chooses(along)) return input == 0;
  // Indices that cover only the start of an axis single out the first samples.
  return inputs[0].shape[along] != inputs[1].shape[along];
}

Lookup GatherND::lookup(InputTypes inputs) const {
  const Shape& data = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  if (data.empty() || indices.empty()) fail("its data and its indices need at least one axis");
  if (batch_dims < 0 || batch_dims >= std::min(std::ssize(data), std::ssize(indices)) ||
      !std::equal(data.begin(), data.begin() + batch_dims, indices.begin())) {
    fail("data of {} and indices of {} do not start with {} batch axes in common", to_string(data),
         to_string(indices), batch_dims);
  }
  if (indices.back() < 1 || indices.back() > std::ssize(data) - batch_dims) {
    fail("the last axis of the indices is {}, and must be from 1 to {} for data of {}", indices.back(),
         std::ssize(data) - batch_dims, to_string(data));
  }
  return lookup_of_slices(data.size(), batch_dims, indices.back(), indices.size() - 1 - batch_dims, true);
}

TensorTypes GatherND::infer(InputTypes inputs) const { return {gathered_type(lookup(inputs), inputs)}; }

void GatherND::evaluate(Inputs inputs, Outputs outputs) const {
  gather(lookup(types_of(inputs)), inputs, outputs[0]);
}

Replacement GatherND::decompose(Emitter& emitter, const ValueIds& inputs) const {
  checked_indices(*this, emitter, inputs);
  return std::nullopt;
}

bool GatherND::works_along(InputTypes inputs, size_t input, size_t along) const {
  return input == 0 ? lookup(inputs).chooses(along) : along + 1 == inputs[1].shape.size();
}

std::span<const std::string_view> enum_names(ScatterReduction) {
  static constexpr std::string_view kNames[] = {"none", "add", "mul", "max", "min"};
  return kNames;
}

void ScatterElements::fields(Fields& field) {
  field("axis", axis);
  field("reduction", reduction);
}

TensorTypes ScatterElements::infer(InputTypes inputs) const {
  return {scattered_type(lookup(inputs), inputs)};
}

void ScatterElements::evaluate(Inputs inputs, Outputs outputs) const {
  scatter(lookup(types_of(inputs)), reduction, inputs, outputs[0]);
}

Replacement ScatterElements::decompose(Emitter& emitter, const ValueIds& inputs) const {
  if (element_count(emitter.shape_of(inputs[2])) == 0) return {{inputs[0]}};
  checked_indices(*this, emitter, inputs);
  return std::nullopt;
}

bool ScatterElements::works_along(InputTypes inputs, size_t /*input*/, size_t along) const {
  return GatherElements{axis}.works_along(inputs, 0, along);
}

TensorTypes ScatterND::infer(InputTypes inputs) const { return {scattered_type(lookup(inputs), inputs)}; }

void ScatterND::evaluate(Inputs inputs, Outputs outputs) const {
  scatter(lookup(types_of(inputs)), reduction, inputs, outputs[0]);
}

Replacement ScatterND::decompose(Emitter& emitter, const ValueIds& inputs) const {
  if (element_count(emitter.shape_of(inputs[2])) == 0) return {{inputs[0]}};
  const std::optional<Ints> indices = checked_indices(*this, emitter, inputs);
  const bool is_logical =
      reduction != ScatterReduction::kNone && emitter.type_of(inputs[0]).type == DataType::kBool;
  if (!indices || is_logical) return std::nullopt;
  std::optional<std::vector<Ints>> lists = as_combinations(*indices, emitter.shape_of(inputs[1]).back());
  if (!lists) return std::nullopt;
  return {{Assignment(emitter, std::move(*lists), reduction).emit(inputs[0], inputs[2])}};
}

bool ScatterND::works_along(InputTypes inputs, size_t input, size_t along) const {
  const Lookup elements = lookup(inputs);
  if (input == 0) return elements.chooses(along);
  return input == 1 || elements.data_axes[along] == kNoAxis;
}

std::optional<ScatterReduction> scatter_reduction(const Op& op) {
  if (const auto* elements = op.as<ScatterElements>()) return elements->reduction;
  if (const auto* slices = op.as<ScatterND>()) return slices->reduction;
  return std::nullopt;
}

}  // namespace kiln
