#include "vision/results/reader.h"

#include "base/tensor.h"

namespace kiln {

Shape without_batch(Shape shape, const TensorInfo& output) {
  const int axis = output.batch_axis.value_or(0);
  if (axis < std::ssize(shape) && shape[axis] == 1 && output.counted_axis != axis) {
    shape.erase(shape.begin() + axis);
  }
  return shape;
}

bool is_list_of_scores(const ReaderSetup& setup, size_t output) {
  return is_float(setup.network.outputs[output].type) &&
         std::ranges::count_if(setup.shapes[output], [](int64_t size) { return size != 1; }) <= 1;
}

std::string list_outputs(const ReaderSetup& setup) {
  std::string text;
  for (size_t i = 0; i < setup.shapes.size(); ++i) {
    const TensorInfo& output = setup.network.outputs[i];
    text += fmt::format("{}'{}' {} {}", i > 0 ? ", " : "", output.name, to_string(output.type),
                        to_string(setup.shapes[i]));
  }
  return text;
}

}  // namespace kiln
