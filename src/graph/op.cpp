#include "graph/op.h"

namespace kiln {

Attributes Op::attributes(Fields::Mode mode) const {
  Attributes saved;
  Fields fields(mode, saved);
  model_->after_fields(fields);
  return saved;
}

Op Op::with(Attributes changes) const {
  Fields fields(Fields::Mode::kLoad, changes);
  Op changed = model_->after_fields(fields);
  if (!changes.empty()) fail("the attribute '{}' is not supported", changes.begin()->first);
  return changed;
}

TensorTypes Op::infer(InputTypes inputs) const {
  const auto [least, most] = arity();
  if (inputs.size() < least) fail("it needs {} inputs but has {}", least, inputs.size());
  if (inputs.size() > most) fail("it takes at most {} inputs but has {}", most, inputs.size());
  TensorTypes outputs = model_->infer(inputs);
  for (const TensorType& output : outputs) {
    if (output.shape.size() > kMaxRank) {
      fail("its output has {} dimensions, and the limit is {}", output.shape.size(), kMaxRank);
    }
    element_count(output.shape);
  }
  return outputs;
}

std::vector<Tensor> Op::evaluate(Inputs inputs) const {
  std::vector<Tensor> widened;
  TensorTypes types;
  for (const Tensor& input : inputs) {
    widened.push_back(input.converted(compute_type(input.type())));
    types.push_back({widened.back().type(), input.shape()});
  }
  std::vector<Tensor> outputs;
  for (const TensorType& output : infer(types)) outputs.emplace_back(output.type, output.shape);
  if (std::ranges::any_of(outputs, &Tensor::size)) evaluate(widened, outputs);
  return outputs;
}

void require_floats(InputTypes inputs) {
  for (const TensorType& input : inputs) {
    if (!is_float(input.type)) fail("it needs floating-point inputs, not {}", to_string(input.type));
  }
}

}  // namespace kiln
