#include "graph/ops/suppression.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/gathering.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/ordering.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/table_size.h"

namespace kiln {
namespace {

/// The boxes that stay of one sample and class.
Ints kept_boxes(const Suppress& op, std::span<const float> boxes, std::span<const float> scores) {
  Ints candidates;
  for (int64_t i = 0; i < scores.size(); ++i) {
    if (scores[i] > op.score_threshold) candidates.push_back(i);
  }
  std::ranges::sort(candidates, {}, [&](int64_t i) { return std::pair(-scores[i], i); });
  if (candidates.size() > op.most_candidates) candidates.resize(op.most_candidates);

  const auto box = [&](int64_t i) {
    return op.make_box({boxes[4 * i], boxes[4 * i + 1], boxes[4 * i + 2], boxes[4 * i + 3]});
  };
  Ints kept;
  float threshold = op.iou_threshold;
  for (const int64_t candidate : candidates) {
    if (kept.size() == op.most_kept) break;
    if (std::ranges::any_of(kept, [&](int64_t i) { return op.overlap(box(i), box(candidate)) > threshold; }))
      continue;
    kept.push_back(candidate);
    threshold = op.threshold_after_keeping(threshold);
  }
  return kept;
}

Suppress within_classes(const NonMaxSuppression& op) {
  return {.iou_threshold = op.iou_threshold,
          .score_threshold = op.score_threshold,
          .most_kept = std::max<int64_t>(op.max_output_boxes_per_class, 0),
          .center_point_box = op.center_point_box};
}

Shape with_class_axis(const Shape& boxes) { return {boxes[0], 1, boxes[1], 4}; }

ValueId integer(Emitter& emitter, int64_t value) {
  return emitter.emit_constant(make_tensor({}, Ints{value}));
}
ValueId zeros(Emitter& emitter, const Shape& shape) {
  return emitter.emit_constant(Tensor(DataType::kInt64, shape));
}

/// How many boxes Suppress kept in each sample and class: the position of the first -1.
ValueId used_counts(Emitter& emitter, ValueId kept) {
  const Shape shape = emitter.shape_of(kept);
  const ValueId stops = emitter.emit(Expand{{shape[0], shape[1], 1}}, {integer(emitter, -1)});
  const ValueId counts = emitter.emit(TopIndices{.largest = false}, {emitter.emit(Concat{2}, {kept, stops})});
  return emit_reshape(emitter, counts, {shape[0] * shape[1]});
}

/// (sample, class, box) for each slot of Suppress's output, between two rows of zeros.
ValueId rows_of_all_slots(Emitter& emitter, ValueId kept) {
  const Shape shape = emitter.shape_of(kept);
  const int64_t groups = shape[0] * shape[1];
  require_table_size(groups, "classes over all samples");
  Ints pairs;
  for (int64_t i = 0; i < groups; ++i) pairs.insert(pairs.end(), {i / shape[1], i % shape[1]});
  const ValueId labels = emitter.emit(Expand{{groups, shape[2], 2}},
                                      {emitter.emit_constant(make_tensor({groups, 1, 2}, pairs))});
  const ValueId rows = emitter.emit(Concat{2}, {labels, emit_reshape(emitter, kept, {groups, shape[2], 1})});
  return emitter.emit(Concat{0}, {zeros(emitter, {1, 3}), emit_reshape(emitter, rows, {groups * shape[2], 3}),
                                  zeros(emitter, {1, 3})});
}

/// Where each group uses the first `counts` of its `slots`: the used slots' numbers, counted from 1, and then
/// numbers beyond the last slot. They rise by 1, except that they jump the unused slots where a group ends.
ValueId used_slots(Emitter& emitter, ValueId counts, int64_t slots) {
  const ValueId ones = emitter.emit(Expand{{emitter.shape_of(counts)[0] * slots}}, {integer(emitter, 1)});
  const ValueId ends = emitter.emit(CumSum{}, {counts});
  const ValueId unused = emitter.emit(Binary{BinaryFunction::kSub}, {integer(emitter, slots), counts});
  return emitter.emit(
      CumSum{}, {emitter.emit(ScatterElements{.reduction = ScatterReduction::kAdd}, {ones, ends, unused})});
}

}  // namespace

Suppress::Box Suppress::make_box(const std::array<float, 4>& numbers) const {
  Box box{};
  for (size_t i = 0; i < 2; ++i) {
    const float first = numbers[i];
    const float second = numbers[i + 2];
    // Written so that a NaN reaches the area.
    const bool flipped = second < first;
    box.low[i] = flipped ? second : first;
    box.high[i] = flipped ? first : second;
    if (center_point_box) {
      box.low[i] = first - second / 2;
      box.high[i] = first + second / 2;
    }
  }
  box.area = (box.high[0] - box.low[0] + side_offset) * (box.high[1] - box.low[1] + side_offset);
  return box;
}

void Suppress::fields(Fields& field) {
  field("iou_threshold", iou_threshold);
  field("score_threshold", score_threshold);
  field("most_candidates", most_candidates);
  field("most_kept", most_kept);
  field("side_offset", side_offset);
  field("eta", eta);
  field("center_point_box", center_point_box);
}

TensorTypes Suppress::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Shape& boxes = inputs[0].shape;
  const Shape& scores = inputs[1].shape;
  if (scores.size() != 3) fail("the scores are {}, not samples x classes x boxes", to_string(scores));
  if (boxes != Shape{scores[0], 1, scores[2], 4} && boxes != Shape{scores[0], scores[1], scores[2], 4}) {
    fail("the boxes {} do not go with the scores {}", to_string(boxes), to_string(scores));
  }
  if (scores[2] > kMostRanked) fail("it can rank {} boxes, not {}", kMostRanked, scores[2]);
  const bool is_fraction = iou_threshold >= 0 && iou_threshold <= 1;
  if (!is_fraction) fail("the overlap threshold is {}, not between 0 and 1", iou_threshold);
  const bool lowers_threshold = eta > 0 && eta <= 1;
  if (!lowers_threshold) fail("'eta' is {}, but must be above 0 and at most 1", eta);
  if (most_kept < 0 || most_candidates < 0)
    fail("it cannot keep {} boxes", std::min(most_kept, most_candidates));
  return {{DataType::kInt64, {scores[0], scores[1], std::min(most_kept, scores[2])}}};
}

void Suppress::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[1].shape();
  const int64_t count = shape[2];
  const int64_t slots = outputs[0].shape()[2];
  const int64_t classes_per_box = shape[1] / inputs[0].shape()[1];
  for (int64_t group = 0; group < shape[0] * shape[1]; ++group) {
    Ints kept =
        kept_boxes(*this, inputs[0].values<float>().subspan(group / classes_per_box * count * 4, count * 4),
                   inputs[1].values<float>().subspan(group * count, count));
    kept.resize(slots, -1);
    std::ranges::copy(kept, outputs[0].values<int64_t>().begin() + group * slots);
  }
}

void NonMaxSuppression::fields(Fields& field) {
  field("max_output_boxes_per_class", max_output_boxes_per_class);
  field("iou_threshold", iou_threshold);
  field("score_threshold", score_threshold);
  field("center_point_box", center_point_box);
}

TensorTypes NonMaxSuppression::infer(InputTypes inputs) const {
  const Shape& boxes = inputs[0].shape;
  if (boxes.size() != 3 || boxes[2] != 4) fail("the boxes are {}, not samples x boxes x 4", to_string(boxes));
  const TensorType operands[] = {{inputs[0].type, with_class_axis(boxes)}, inputs[1]};
  const int64_t rows = element_count(within_classes(*this).infer(operands)[0].shape);
  return {{DataType::kInt64, {rows, 3}}, {DataType::kInt64, {}}};
}

void NonMaxSuppression::evaluate(Inputs inputs, Outputs outputs) const {
  const Tensor operands[] = {inputs[0].reshaped(with_class_axis(inputs[0].shape())), inputs[1]};
  const Tensor kept = Op(within_classes(*this)).evaluate(operands)[0];
  int64_t count = 0;
  Ints index(3);
  for (const int64_t box : kept.values<int64_t>()) {
    if (box >= 0)
      std::ranges::copy(Ints{index[0], index[1], box}, &outputs[0].values<int64_t>()[3 * count++]);
    next_index(index, kept.shape());
  }
  std::ranges::fill(outputs[0].values<int64_t>().subspan(3 * count), 0);
  outputs[1].values<int64_t>()[0] = count;
}

Replacement NonMaxSuppression::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const TensorType types[] = {emitter.type_of(inputs[0]), emitter.type_of(inputs[1])};
  if (infer(types)[0].shape[0] == 0) return {{zeros(emitter, {0, 3}), zeros(emitter, {})}};

  const ValueId boxes = emit_reshape(emitter, inputs[0], with_class_axis(types[0].shape));
  const ValueId kept = emitter.emit(within_classes(*this), {boxes, inputs[1]});
  const ValueId counts = used_counts(emitter, kept);
  const ValueId rows = emitter.emit(
      Gather{}, {rows_of_all_slots(emitter, kept), used_slots(emitter, counts, emitter.shape_of(kept)[2])});
  return {{rows, emitter.emit(Reduce{.keepdims = false}, {counts})}};
}

}  // namespace kiln
