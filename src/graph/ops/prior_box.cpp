#include "graph/ops/prior_box.h"

namespace kiln {
namespace {

struct AnchorSize {
  double width;
  double height;
};

std::vector<AnchorSize> anchor_sizes(const PriorBox& op) {
  Reals ratios = {1};
  for (const double ratio : op.aspect_ratios) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (op.flip) ratios.push_back(1 / ratio);
  }
  std::vector<AnchorSize> sizes;
  for (size_t i = 0; i < op.min_sizes.size(); ++i) {
    const double side = op.min_sizes[i];
    sizes.push_back({side, side});
    if (!op.max_sizes.empty()) {
      const double larger = std::sqrt(side * op.max_sizes[i]);
      sizes.push_back({larger, larger});
    }
    for (const double ratio : std::span(ratios).subspan(1))
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  }
  return sizes;
}

void write_priors(const PriorBox& op, const Shape& map, const Shape& image, Tensor& output) {
  const auto height = static_cast<double>(op.image_height > 0 ? op.image_height : image[2]);
  const auto width = static_cast<double>(op.image_width > 0 ? op.image_width : image[3]);
  const double step_y = op.step_y > 0 ? op.step_y : height / static_cast<double>(map[2]);
  const double step_x = op.step_x > 0 ? op.step_x : width / static_cast<double>(map[3]);
  const std::vector<AnchorSize> sizes = anchor_sizes(op);
  const std::span<float> values = output.values<float>();
  size_t next = 0;
  for (int64_t cell = 0; cell < map[2] * map[3]; ++cell) {
    const auto [row, column] = std::div(cell, map[3]);
    const double y = (static_cast<double>(row) + op.offset) * step_y;
    const double x = (static_cast<double>(column) + op.offset) * step_x;
    for (const auto [w, h] : sizes) {
      for (const double corner :
           {(x - w / 2) / width, (y - h / 2) / height, (x + w / 2) / width, (y + h / 2) / height}) {
        values[next++] = static_cast<float>(op.clip ? std::clamp(corner, 0.0, 1.0) : corner);
      }
    }
  }
  for (; next < values.size(); ++next)
    values[next] = static_cast<float>(op.variances[next % op.variances.size()]);
}

}  // namespace

void PriorBox::fields(Fields& field) {
  field("min_sizes", min_sizes);
  field("max_sizes", max_sizes);
  field("aspect_ratios", aspect_ratios);
  field("flip", flip);
  field("clip", clip);
  field("variances", variances);
  field("image_height", image_height);
  field("image_width", image_width);
  field("step_y", step_y);
  field("step_x", step_x);
  field("offset", offset);
}

TensorTypes PriorBox::infer(InputTypes inputs) const {
  for (const TensorType& input : inputs) {
    if (input.shape.size() != 4 || input.shape[2] == 0 || input.shape[3] == 0)
      fail("its inputs must be pictures of 4 dimensions, but one is {}", to_string(input.shape));
  }
  if (min_sizes.empty()) fail("it needs a min_size");
  if (!max_sizes.empty() && max_sizes.size() != min_sizes.size())
    fail("it has {} of min_size but {} of max_size", min_sizes.size(), max_sizes.size());
  if (variances.size() != 1 && variances.size() != 4)
    fail("it needs 1 or 4 variances, but has {}", variances.size());
  constexpr size_t kLongestList = 1024;
  for (const Reals* list : {&min_sizes, &max_sizes, &aspect_ratios, &variances}) {
    if (list->size() > kLongestList)
      fail("it has {} sizes or ratios; the limit is {}", list->size(), kLongestList);
    if (!std::ranges::all_of(*list, [](double value) { return value > 0 && std::isfinite(value); }))
      fail("its sizes, ratios and variances must be positive, but it has {}", to_string(Attribute(*list)));
  }
  const Shape& map = inputs[0].shape;
  const int64_t length = element_count(Shape{map[2], map[3], std::ssize(anchor_sizes(*this)), 4});
  return {{DataType::kFloat32, {1, 2, length}}};
}

void PriorBox::evaluate(Inputs inputs, Outputs outputs) const {
  write_priors(*this, inputs[0].shape(), inputs[1].shape(), outputs[0]);
}

Replacement PriorBox::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const TensorTypes types = {emitter.type_of(inputs[0]), emitter.type_of(inputs[1])};
  Tensor priors(DataType::kFloat32, infer(types)[0].shape);
  write_priors(*this, types[0].shape, types[1].shape, priors);
  return {{emitter.emit_constant(std::move(priors))}};
}

}  // namespace kiln
