// Readers are tried on outputs that a test writes down, with no engine.
#pragma once

#include "support/support.h"
#include "vision/results/reader.h"

namespace kiln::test {

/// For an input of 640 by 320. The tensors are as for a batch of one; the first is named "output".
inline ReaderSetup setup_for(const std::vector<Tensor>& tensors, ResultSettings settings = {},
                             LabelRows labels = {}) {
  ReaderSetup setup = {.network = {{{1, 3, 320, 640}, AxisOrder::kNchw}},
                       .settings = std::move(settings),
                       .labels = std::move(labels)};
  for (const Tensor& tensor : tensors) {
    const std::string name = setup.shapes.empty() ? "output" : fmt::format("output{}", setup.shapes.size());
    setup.network.outputs.push_back({name, tensor.type(), tensor.shape(), 0});
    setup.shapes.push_back(without_batch(tensor.shape(), setup.network.outputs.back()));
  }
  return setup;
}

/// A frame of the input's own size.
constexpr FrameMapping kSameSize = {{0, 0, 640, 320}, {{0, 640}, {0, 320}}, 320};

inline Findings read(const Reader& reader, const std::vector<Tensor>& tensors,
                     const FrameMapping& mapping = kSameSize) {
  const OutputRequest request = reader.request();
  SampleOutputs outputs;
  for (const RowQuery& query : request.queries) outputs.rows.push_back(select_rows(query, tensors));
  if (request.wants_tensors) outputs.tensors = tensors;
  return reader.read(outputs, mapping);
}

inline void expect_box(const Box& box, const Box& expected, float tolerance = 0) {
  EXPECT_NEAR(box.x1, expected.x1, tolerance);
  EXPECT_NEAR(box.y1, expected.y1, tolerance);
  EXPECT_NEAR(box.x2, expected.x2, tolerance);
  EXPECT_NEAR(box.y2, expected.y2, tolerance);
}

}  // namespace kiln::test
