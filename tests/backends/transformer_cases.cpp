#include "backends/cases.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"

namespace kiln::test {
namespace {

using Writer = GraphWriter&;

ValueId linear(Writer g, ValueId x, int64_t outputs, int64_t inputs) {
  return g.add(Linear{}, {x, g.random({outputs, inputs}, 1.5F / std::sqrt(inputs)), g.random({outputs})});
}

ValueId layer_norm(Writer g, ValueId x, int64_t width) {
  const ValueId scaled = g.add(Binary{BinaryFunction::kMul}, {g.add(Standardize{}, {x}), g.random({width})});
  return g.add(Binary{}, {scaled, g.random({width})});
}

Case attention(std::string name, int64_t tokens, int64_t heads, int64_t head_width) {
  return {
      std::move(name), [=](Writer g) {
        const int64_t width = heads * head_width;
        const ValueId x = linear(g, g.input({2, tokens, 8}), width, 8);
        const ValueId normal = layer_norm(g, x, width);
        const auto project = [&](const Ints& order) {
          const ValueId split = g.add(Reshape{{0, 0, heads, -1}}, {linear(g, normal, width, width)});
          return g.add(Transpose{order}, {split});
        };
        const ValueId scores = g.add(MatMul{}, {project({0, 2, 1, 3}), project({0, 2, 3, 1})});
        const ValueId scaled = g.add(Binary{BinaryFunction::kMul}, {scores, g.constant(floats({}, {0.1F}))});
        const ValueId mixed = g.add(MatMul{}, {g.add(Softmax{}, {scaled}), project({0, 2, 1, 3})});
        const ValueId joined = g.add(Reshape{{0, 0, -1}}, {g.add(Transpose{{0, 2, 1, 3}}, {mixed})});
        g.output(g.add(Binary{}, {x, linear(g, joined, width, width)}));
      }};
}

/// Each factor stored by rows and by columns, with sizes that make whole vectors and with sizes that do not.
void write_products(Writer g) {
  for (const auto& [rows, terms, columns] : {std::array<int64_t, 3>{72, 40, 136}, {65, 33, 7}}) {
    const auto factor = [&](int64_t height, int64_t width, bool by_columns) {
      if (!by_columns) return g.input({2, height, width});
      return g.add(Transpose{{0, 2, 1}}, {g.input({2, width, height}, DataType::kFloat16)});
    };
    for (const bool left : {false, true}) {
      for (const bool right : {false, true}) {
        const auto stored = [&](ValueId x) { return g.add(Unary{{UnaryFunction::kAbs}}, {x}); };
        g.output(g.add(MatMul{}, {stored(factor(rows, terms, left)), stored(factor(terms, columns, right))}));
      }
    }
  }
}

void write_normalizations(Writer g) {
  for (const int64_t width : {3, 37, 1500}) g.output(layer_norm(g, g.input({3, 5, width}), width));
  for (const int64_t channels : {16, 21}) {
    const ValueId x = g.conv(Conv{}, g.input({3, 8, 9, 11}), {channels, 8, 1, 1});
    g.output(g.conv(Conv{}, g.add(Standardize{2}, {x}), {8, channels, 1, 1}));
    g.output(g.add(Standardize{1, 0.5F}, {x}));
    g.output(layer_norm(g, x, 11));
  }
}

}  // namespace

std::vector<Case> transformer_cases() {
  return {attention("attention", 80, 3, 16),
          attention("attention_odd_sizes", 67, 2, 13),
          {"products_in_every_order", write_products},
          {"normalizations", write_normalizations}};
}

}  // namespace kiln::test
