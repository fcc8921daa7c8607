#include "graph/ops/ordering.h"

#include <numeric>

#include "graph/ops/gathering.h"

namespace kiln {
namespace {

/// The lines of a dense tensor along one axis.
struct Lines {
  Lines(const Tensor& tensor, int64_t axis) {
    const int along = normalize_axis(axis, tensor.shape().size());
    length = tensor.shape()[along];
    stride = row_major_strides(tensor.shape())[along];
    count = tensor.size() / length;
  }

  int64_t offset(int64_t line, int64_t position) const {
    return (line / stride * length + position) * stride + line % stride;
  }

  int64_t length;
  int64_t stride;
  int64_t count;
};

template <class T>
bool is_smaller(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return a < b;
  } else {
    const auto x = convert_element<float>(a);
    const auto y = convert_element<float>(b);
    return x < y || (std::isnan(y) && !std::isnan(x));
  }
}

TopIndices positions_of(const TopK& op) { return {op.axis, op.k, op.largest}; }

}  // namespace

void TopIndices::fields(Fields& field) {
  field("axis", axis);
  field("k", k);
  field("largest", largest);
  field("select_last_index", select_last_index);
}

TensorTypes TopIndices::infer(InputTypes inputs) const {
  Shape shape = inputs[0].shape;
  const int along = normalize_axis(axis, shape.size());
  if (k < 0 || k > shape[along])
    fail("it cannot pick {} elements from axis {} of {}", k, along, to_string(shape));
  if (shape[along] > kMostRanked) fail("it can rank {} elements, not {}", kMostRanked, shape[along]);
  shape[along] = k;
  return {{DataType::kInt64, shape}};
}

void TopIndices::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines from(inputs[0], axis);
  const Lines to(outputs[0], axis);
  const std::span<int64_t> positions = outputs[0].values<int64_t>();
  visit_type(inputs[0].type(), [&]<class T>(T) {
    const std::span<const T> x = inputs[0].values<T>();
    Ints order(from.length);
    for (int64_t line = 0; line < from.count; ++line) {
      const auto wins = [&](int64_t i, int64_t j) {
        const T a = x[from.offset(line, i)];
        const T b = x[from.offset(line, j)];
        if (is_smaller(a, b)) return !largest;
        if (is_smaller(b, a)) return largest;
        return select_last_index ? i > j : i < j;
      };
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + k, wins);
      for (int64_t i = 0; i < k; ++i) positions[to.offset(line, i)] = order[i];
    }
  });
}

std::string TopIndices::label(InputTypes /*inputs*/) const {
  if (k == 1) return largest ? "ArgMax" : "ArgMin";
  return fmt::format("TopIndices {}", k);
}

bool TopIndices::works_along(InputTypes inputs, size_t input, size_t along) const {
  return along == normalize_axis(axis, inputs[input].shape.size());
}

void TopK::fields(Fields& field) {
  field("axis", axis);
  field("k", k);
  field("largest", largest);
}

TensorTypes TopK::infer(InputTypes inputs) const {
  const TensorType positions = positions_of(*this).infer(inputs)[0];
  return {{inputs[0].type, positions.shape}, positions};
}

void TopK::evaluate(Inputs inputs, Outputs outputs) const {
  positions_of(*this).evaluate(inputs, outputs.last(1));
  const Tensor operands[] = {inputs[0], outputs[1]};
  GatherElements{axis}.evaluate(operands, outputs.first(1));
}

Replacement TopK::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const ValueId positions = emitter.emit(positions_of(*this), inputs);
  return {{emitter.emit(GatherElements{axis}, {inputs[0], positions}), positions}};
}

void CumSum::fields(Fields& field) {
  field("axis", axis);
  field("exclusive", exclusive);
  field("reverse", reverse);
}

TensorTypes CumSum::infer(InputTypes inputs) const {
  if (inputs[0].type == DataType::kBool) fail("it cannot add booleans up");
  normalize_axis(axis, inputs[0].shape.size());
  return {inputs[0]};
}

void CumSum::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines lines(inputs[0], axis);
  visit_type(inputs[0].type(), [&]<class T>(T) {
    const std::span<const T> x = inputs[0].values<T>();
    const std::span<T> y = outputs[0].values<T>();
    for (int64_t line = 0; line < lines.count; ++line) {
      Sum<T> sum = 0;
      for (int64_t i = 0; i < lines.length; ++i) {
        const int64_t at = lines.offset(line, reverse ? lines.length - 1 - i : i);
        const Sum<T> before = sum;
        sum += convert_element<Sum<T>>(x[at]);
        y[at] = convert_element<T>(exclusive ? before : sum);
      }
    }
  });
}

bool CumSum::works_along(InputTypes inputs, size_t input, size_t along) const {
  return along == normalize_axis(axis, inputs[input].shape.size());
}

}  // namespace kiln
