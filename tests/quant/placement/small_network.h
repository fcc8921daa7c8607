// A short way to write the networks that placement is tested on.
#pragma once

#include "graph/evaluate.h"
#include "graph/ops/convolution.h"
#include "quant/calibration.h"

namespace kiln::test {

/// Every tensor has `kChannels` channels unless it is a concatenation, and a scale that suits -4 to 4.
struct SmallNetwork {
  static constexpr int64_t kChannels = 16;
  static constexpr float kScale = 1.0F / 32;

  std::vector<Shape> shapes = {{1, kChannels, 8, 8}};
  Graph graph;
  Calibration calibration = {{{"x", kScale}}};
  ValueId x = graph.add_input("x", shapes[0]);

  ValueId add(const std::string& name, const Op& op, const ValueIds& inputs) {
    calibration.scales[name] = kScale;
    return graph.add_node(name, op, inputs);
  }

  /// With random weights that keep the size of its input's numbers.
  ValueId conv(const std::string& name, ValueId input, int64_t kernel = 1, int64_t channels = kChannels) {
    Tensor weights =
        random_tensor(DataType::kFloat32, {kChannels, channels, kernel, kernel}, graph.values.size());
    for (float& weight : weights.values<float>())
      weight *= std::sqrt(3 / static_cast<float>(channels * kernel * kernel));
    return add(name, Conv{{{}, {}, Ints(4, kernel / 2)}}, {input, graph.add_constant(weights)});
  }

  ValueId relu(const std::string& name, ValueId input) {
    return add(name, Unary{{UnaryFunction::kRelu}}, {input});
  }
  ValueId sum(const std::string& name, ValueId a, ValueId b) {
    return add(name, Binary{BinaryFunction::kAdd}, {a, b});
  }

  void finish(const ValueIds& outputs) {
    for (const ValueId output : outputs) graph.add_output(output);
    infer_shapes(graph, shapes);
  }
};

}  // namespace kiln::test
