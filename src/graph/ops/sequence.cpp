#include "graph/ops/sequence.h"

namespace kiln {

TensorTypes Sequence::infer(InputTypes inputs) const {
  if (bounds.size() != 3) fail("it needs a start, a limit and a delta, but has {} numbers", bounds.size());
  const double start = bounds[0];
  const double limit = bounds[1];
  const double delta = bounds[2];
  const double count = std::ceil((limit - start) / delta);
  if (delta == 0 || !(count <= kMaxElements))
    fail("it cannot count from {} to {} by {}", start, limit, delta);
  return {{inputs[0].type, {static_cast<int64_t>(std::max(count, 0.0))}}};
}

void Sequence::evaluate(Inputs /*inputs*/, Outputs outputs) const {
  visit_type(outputs[0].type(), [&]<class T>(T) {
    double index = 0;
    for (T& element : outputs[0].values<T>()) element = convert_element<T>(bounds[0] + index++ * bounds[2]);
  });
}

}  // namespace kiln
