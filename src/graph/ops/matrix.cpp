#include "graph/ops/matrix.h"

#include "graph/ops/convolution.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

/// The shapes of a product, with vectors made into matrices and the stacks broadcast.
struct Product {
  Shape a;
  Shape b;
  Shape stack;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;

  Product(const Shape& left, const Shape& right) : a(left), b(right) {
    if (a.empty() || b.empty()) fail("it cannot multiply scalars");
    if (a.size() == 1) a.insert(a.begin(), 1);
    if (b.size() == 1) b.push_back(1);
    const size_t rank = std::max(a.size(), b.size());
    a.insert(a.begin(), rank - a.size(), 1);
    b.insert(b.begin(), rank - b.size(), 1);
    rows = a[rank - 2];
    depth = a[rank - 1];
    columns = b[rank - 1];
    if (b[rank - 2] != depth) fail("it cannot multiply {} by {}", to_string(left), to_string(right));
    stack = broadcast_shapes(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2));
  }
};

}  // namespace

TensorTypes MatMul::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Product product(inputs[0].shape, inputs[1].shape);
  Shape output = product.stack;
  if (inputs[0].shape.size() > 1) output.push_back(product.rows);
  if (inputs[1].shape.size() > 1) output.push_back(product.columns);
  return {{DataType::kFloat32, output}};
}

void MatMul::evaluate(Inputs inputs, Outputs outputs) const {
  const Product product(inputs[0].shape(), inputs[1].shape());
  const Ints a_strides = broadcast_strides(product.a, product.a);
  const Ints b_strides = broadcast_strides(product.b, product.b);
  float* y = outputs[0].values<float>().data();
  Ints index(product.stack.size());
  do {
    const float* a = inputs[0].values<float>().data();
    const float* b = inputs[1].values<float>().data();
    for (size_t axis = 0; axis < index.size(); ++axis) {
      a += index[axis] * a_strides[axis];
      b += index[axis] * b_strides[axis];
    }
    for (int64_t row = 0; row < product.rows; ++row) {
      for (int64_t column = 0; column < product.columns; ++column) {
        double sum = 0;
        for (int64_t k = 0; k < product.depth; ++k)
          sum += a[row * product.depth + k] * b[k * product.columns + column];
        *y++ = static_cast<float>(sum);
      }
    }
  } while (next_index(index, product.stack));
}

int64_t MatMul::multiply_adds(InputTypes inputs) const {
  return element_count(infer(inputs)[0].shape) * inputs[0].shape.back();
}

Replacement MatMul::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const TensorType types[] = {emitter.type_of(inputs[0]), emitter.type_of(inputs[1])};
  const Product product(types[0].shape, types[1].shape);
  if (product.a == types[0].shape && product.b == types[1].shape) return std::nullopt;
  const ValueId a = emit_reshape(emitter, inputs[0], product.a);
  const ValueId b = emit_reshape(emitter, inputs[1], product.b);
  return {{emit_reshape(emitter, emitter.emit(MatMul{}, {a, b}), infer(types)[0].shape)}};
}

TensorTypes Linear::infer(InputTypes inputs) const {
  require_floats(inputs);
  Shape shape = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  if (shape.empty() || weights.size() != 2 || weights[1] != shape.back() || element_count(weights) == 0) {
    fail("the input is {} but the weights are {} (outputs x inputs)", to_string(shape), to_string(weights));
  }
  if (inputs.size() > 2 && inputs[2].shape != Shape{weights[0]}) {
    fail("the bias is {} but there are {} outputs", to_string(inputs[2].shape), weights[0]);
  }
  shape.back() = weights[0];
  return {{DataType::kFloat32, shape}};
}

void Linear::evaluate(Inputs inputs, Outputs outputs) const {
  const std::span<const float> x = inputs[0].values<float>();
  const std::span<const float> weights = inputs[1].values<float>();
  const std::span<float> y = outputs[0].values<float>();
  const int64_t width = inputs[1].shape()[0];
  const int64_t depth = inputs[1].shape()[1];
  for (int64_t i = 0; i < y.size(); ++i) {
    double sum = inputs.size() > 2 ? inputs[2].values<float>()[i % width] : 0;
    for (int64_t k = 0; k < depth; ++k) sum += x[i / width * depth + k] * weights[i % width * depth + k];
    y[i] = static_cast<float>(sum);
  }
}

int64_t Linear::multiply_adds(InputTypes inputs) const {
  return element_count(inputs[0].shape) * inputs[1].shape[0];
}

Replacement Linear::decompose(Emitter& emitter, const ValueIds& inputs) const {
  Shape shape = emitter.shape_of(inputs[0]);
  const Shape weights = emitter.shape_of(inputs[1]);
  ValueIds operands = inputs;
  operands[0] = emit_reshape(emitter, inputs[0], {element_count(shape) / weights[1], weights[1], 1, 1});
  operands[1] = emit_reshape(emitter, inputs[1], {weights[0], weights[1], 1, 1});
  shape.back() = weights[0];
  return {{emit_reshape(emitter, emitter.emit(Conv{}, operands), shape)}};
}

}  // namespace kiln
