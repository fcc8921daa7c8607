#include "graph/ops/detection.h"

#include <array>

#include "graph/ops/elementwise.h"
#include "graph/ops/gathering.h"
#include "graph/ops/indexing.h"
#include "graph/ops/movement.h"
#include "graph/ops/ordering.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/suppression.h"
#include "graph/ops/table_size.h"

namespace kiln {
namespace {

using enum BinaryFunction;
using Box = std::array<float, 4>;

constexpr int64_t kRowLength = 7;
constexpr float kNoLabel = -1;
constexpr float kNoScore = -std::numeric_limits<float>::infinity();

// The sizes of a selection.

struct Problem {
  int64_t samples;
  int64_t boxes;
  /// 1, or the number of classes.
  int64_t box_sets;
  /// The classes besides the background.
  Ints labels;
  Suppress suppress;
  /// The most that one class keeps.
  int64_t per_class;
  int64_t rows;
};

int64_t sample_size(const Shape& shape) {
  if (shape.size() < 2) fail("its input {} needs a batch axis and at least one more", to_string(shape));
  return element_count(std::span(shape).subspan(1));
}

Problem pose(const BoxSelection& selection, const Shape& boxes, const Shape& scores) {
  constexpr int64_t kMostClasses = 1 << 20;
  const int64_t classes = selection.classes;
  if (classes < 1 || classes > kMostClasses) fail("it cannot have {} classes", classes);
  if (selection.top_k == 0 || selection.keep_top_k == 0) fail("with a top_k of 0 it would keep nothing");
  const int64_t box_sets = selection.share_location ? 1 : classes;
  const int64_t count = sample_size(scores) / classes;
  if (count == 0 || count * classes != sample_size(scores)) {
    fail("its scores are {}, which does not suit {} classes", to_string(scores), classes);
  }
  if (sample_size(boxes) != count * box_sets * 4 || boxes[0] != scores[0]) {
    fail("its scores {} are for {} boxes, which take {} coordinates a sample, but the coordinates are {}",
         to_string(scores), count, count * box_sets * 4, to_string(boxes));
  }
  Ints labels = identity_permutation(classes);
  std::erase(labels, selection.background);
  if (labels.empty()) fail("its only class is the background");

  const int64_t candidates = selection.top_k < 0 ? count : std::min(selection.top_k, count);
  const int64_t rows =
      selection.keep_top_k < 0 ? candidates * static_cast<int64_t>(labels.size()) : selection.keep_top_k;
  const int64_t per_class = std::min(candidates, rows);
  require_table_size(rows, "rows");
  require_table_size(per_class * std::ssize(labels), "candidates over all classes");
  const Suppress suppress = {.iou_threshold = selection.iou_threshold,
                             .score_threshold = selection.score_threshold,
                             .most_candidates = candidates,
                             .most_kept = per_class,
                             .side_offset = selection.side_offset,
                             .eta = selection.eta};
  return {scores[0], count, box_sets, std::move(labels), suppress, per_class, rows};
}

// The reference code.

struct Object {
  float label = kNoLabel;
  float score = 0;
  Box box = {};
};

Tensor run(const Op& op, const std::vector<Tensor>& inputs) { return op.evaluate(inputs)[0]; }

/// For each sample, its objects, best first.
std::vector<std::vector<Object>> select_objects(const BoxSelection& selection, const Problem& problem,
                                                const Tensor& any_boxes, const Tensor& any_scores) {
  const Tensor boxes = run(Transpose{{0, 2, 1, 3}},
                           {any_boxes.reshaped({problem.samples, problem.boxes, problem.box_sets, 4})});
  const Tensor scores =
      run(Transpose{{0, 2, 1}}, {any_scores.reshaped({problem.samples, problem.boxes, selection.classes})});
  const Tensor kept = run(problem.suppress, {boxes, scores});

  std::vector<std::vector<Object>> samples(problem.samples);
  for (int64_t n = 0; n < problem.samples; ++n) {
    std::vector<Object>& objects = samples[n];
    for (const int64_t label : problem.labels) {
      const int64_t list = n * selection.classes + label;
      const int64_t box_set = selection.share_location ? n : list;
      for (const int64_t number :
           kept.values<int64_t>().subspan(list * problem.per_class, problem.per_class)) {
        if (number < 0) break;
        Object& object = objects.emplace_back();
        object.label = static_cast<float>(label);
        object.score = scores.values<float>()[list * problem.boxes + number];
        std::copy_n(&boxes.values<float>()[(box_set * problem.boxes + number) * 4], 4, object.box.begin());
        for (float& corner : object.box) corner = selection.clip ? std::clamp(corner, 0.0F, 1.0F) : corner;
      }
    }
    std::ranges::stable_sort(objects, std::greater(), &Object::score);
    objects.resize(std::min<size_t>(objects.size(), problem.rows));
  }
  return samples;
}

Box decode_box(const DetectionOutput& op, const float* location, const float* prior, const float* variance) {
  Box shift;
  for (size_t i = 0; i < 4; ++i) {
    shift[i] = location[op.code == BoxCode::kCentreSizeYx ? i ^ 1 : i];
    if (!op.variance_in_target) shift[i] *= variance[i];
  }
  Box box;
  for (size_t low = 0, high = 2; low < 2; ++low, ++high) {
    const float size = prior[high] - prior[low];
    if (op.code == BoxCode::kCorner || op.code == BoxCode::kCornerSize) {
      const float unit = op.code == BoxCode::kCorner ? 1 : size;
      box[low] = prior[low] + shift[low] * unit;
      box[high] = prior[high] + shift[high] * unit;
      continue;
    }
    const float centre = (prior[low] + prior[high]) / 2 + shift[low] * size;
    const float radius = std::exp(shift[high]) * size / 2;
    box[low] = centre - radius;
    box[high] = centre + radius;
  }
  return box;
}

Tensor decode_boxes(const DetectionOutput& op, const Problem& problem, const Tensor& locations,
                    const Tensor& priors) {
  Tensor boxes(DataType::kFloat32, locations.shape());
  for (int64_t i = 0; i < problem.samples * problem.boxes * problem.box_sets; ++i) {
    const auto [sample, number] = std::div(i / problem.box_sets, problem.boxes);
    const float* prior =
        &priors.values<float>()[(sample % priors.shape()[0] * 2 * problem.boxes + number) * 4];
    const Box box = decode_box(op, &locations.values<float>()[i * 4], prior, prior + problem.boxes * 4);
    std::ranges::copy(box, &boxes.values<float>()[i * 4]);
  }
  return boxes;
}

// The same in basic operators.

class Composer {
 public:
  explicit Composer(Emitter& emitter) : emitter_(emitter) {}

  ValueId operator()(const Op& op, const ValueIds& inputs) { return emitter_.emit(op, inputs); }
  ValueId binary(BinaryFunction function, ValueId a, ValueId b) { return (*this)(Binary{function}, {a, b}); }
  ValueId reshape(ValueId value, const Shape& shape) { return emit_reshape(emitter_, value, shape); }
  ValueId slice(ValueId value, int64_t axis, int64_t start, int64_t end) {
    return (*this)(Slice{{start}, {end}, {axis}}, {value});
  }
  template <class T>
  ValueId scalar(T value) {
    return emitter_.emit_constant(make_tensor<T>({}, {value}));
  }
  template <class T>
  ValueId list(const std::vector<T>& values) {
    return emitter_.emit_constant(make_tensor({static_cast<int64_t>(values.size())}, values));
  }
  ValueId select(ValueId condition, ValueId value, float otherwise) {
    return (*this)(Where{}, {condition, value, scalar(otherwise)});
  }

 private:
  Emitter& emitter_;
};

/// Of `locations` [N, P, box sets, 4], for `priors` [1 or N, 2, P, 4].
ValueId emit_decoding(const DetectionOutput& op, Emitter& emitter, ValueId locations, ValueId priors) {
  Composer emit(emitter);
  const Shape shape = emitter.shape_of(priors);
  const auto plane = [&](int64_t index) {
    return emit.reshape(emit.slice(priors, 1, index, index + 1), {shape[0], shape[2], 1, 4});
  };
  const ValueId corners = plane(0);
  ValueId shifts = locations;
  if (op.code == BoxCode::kCentreSizeYx) shifts = emit(Gather{3}, {shifts, emit.list(Ints{1, 0, 3, 2})});
  if (!op.variance_in_target) shifts = emit.binary(kMul, shifts, plane(1));
  if (op.code == BoxCode::kCorner) return emit.binary(kAdd, shifts, corners);

  const ValueId low = emit.slice(corners, 3, 0, 2);
  const ValueId size = emit.binary(kSub, emit.slice(corners, 3, 2, 4), low);
  if (op.code == BoxCode::kCornerSize)
    return emit.binary(kAdd, emit.binary(kMul, shifts, emit(Concat{3}, {size, size})), corners);

  const ValueId half_size = emit.binary(kMul, size, emit.scalar(0.5F));
  const ValueId moved = emit.binary(kMul, emit.slice(shifts, 3, 0, 2), size);
  const ValueId centre = emit.binary(kAdd, moved, emit.binary(kAdd, low, half_size));
  const ValueId growth = emit(Unary{{UnaryFunction::kExp}}, {emit.slice(shifts, 3, 2, 4)});
  const ValueId radius = emit.binary(kMul, growth, half_size);
  return emit(Concat{3}, {emit.binary(kSub, centre, radius), emit.binary(kAdd, centre, radius)});
}

struct Objects {
  ValueId count;   ///< int32 [N, 1, 1]
  ValueId labels;  ///< [N, rows, 1]
  ValueId scores;  ///< [N, rows, 1]
  ValueId boxes;   ///< [N, rows, 4]
};

/// Of `boxes` [N, B, box sets, 4] and `scores` [N, B, classes].
Objects emit_selection(const BoxSelection& selection, const Problem& problem, Emitter& emitter, ValueId boxes,
                       ValueId scores) {
  Composer emit(emitter);
  const int64_t n = problem.samples;
  const auto by_class = [&](ValueId value, const Ints& permutation, bool has_classes) {
    value = emit(Transpose{permutation}, {value});
    if (!has_classes || std::ssize(problem.labels) == selection.classes) return value;
    if (selection.background == 0) return emit.slice(value, 1, 1, selection.classes);
    return emit(Gather{1}, {value, emit.list(problem.labels)});
  };
  const ValueId class_boxes = by_class(boxes, {0, 2, 1, 3}, !selection.share_location);
  const ValueId class_scores = by_class(scores, {0, 2, 1}, true);
  const ValueId kept = emit(problem.suppress, {class_boxes, class_scores});

  // Every class has `per_class` slots, and the slots of all classes compete for the rows.
  Ints slot_labels;
  for (const int64_t label : problem.labels) slot_labels.insert(slot_labels.end(), problem.per_class, label);
  const int64_t slots = std::ssize(slot_labels);
  const int64_t ranked = std::min(slots, problem.rows);
  const ValueId is_kept = emit.binary(kGreater, kept, emit.scalar<int64_t>(-1));
  const ValueId slot_scores =
      emit.reshape(emit.select(is_kept, emit(GatherElements{2}, {class_scores, kept}), kNoScore), {n, slots});
  const ValueId best = emit(TopIndices{.axis = 1, .k = ranked}, {slot_scores});
  const auto of_best = [&](ValueId value) {
    return emit.reshape(emit(GatherElements{1}, {value, best}), {n, ranked, 1});
  };
  const ValueId best_scores = of_best(slot_scores);
  const ValueId labels = emit.reshape(emit(Gather{0}, {emit.list(slot_labels), best}), {n, ranked, 1});
  ValueId numbers = of_best(emit.reshape(kept, {n, slots}));
  if (!selection.share_location)
    numbers = emit.binary(kAdd, emit.binary(kMul, numbers, emit.scalar(problem.box_sets)), labels);
  ValueId corners = emit(GatherElements{1}, {emit.reshape(boxes, {n, problem.boxes * problem.box_sets, 4}),
                                             emit(Expand{{n, ranked, 4}}, {numbers})});
  if (selection.clip) corners = emit(Unary{{UnaryFunction::kClip, 0, 1}}, {corners});

  const ValueId is_used = emit.binary(kGreater, best_scores, emit.scalar(kNoScore));
  const auto filled = [&](ValueId value, float unused) {
    value = emit.select(is_used, value, unused);
    if (ranked == problem.rows) return value;
    return emit(Pad{.pads = {0, problem.rows - ranked}, .value = unused, .axes = {1}}, {value});
  };
  const ValueId count = emit(Reduce{.axes = {1}}, {emit(Cast{DataType::kFloat32}, {is_used})});
  return {emit(Cast{DataType::kInt32}, {count}), filled(emit(Cast{DataType::kFloat32}, {labels}), kNoLabel),
          filled(best_scores, 0), filled(corners, 0)};
}

}  // namespace

void BoxSelection::fields(Fields& field) {
  field("classes", classes);
  field("background", background);
  field("share_location", share_location);
  field("score_threshold", score_threshold);
  field("top_k", top_k);
  field("keep_top_k", keep_top_k);
  field("iou_threshold", iou_threshold);
  field("eta", eta);
  field("side_offset", side_offset);
  field("clip", clip);
}

std::span<const std::string_view> enum_names(BoxCode) {
  static constexpr std::string_view kNames[] = {"Corner", "CentreSize", "CornerSize", "CentreSizeYx"};
  return kNames;
}

void DetectionOutput::fields(Fields& field) {
  selection.fields(field);
  field("code", code);
  field("variance_in_target", variance_in_target);
  field("sigmoid", sigmoid);
}

TensorTypes DetectionOutput::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Problem problem = pose(selection, inputs[kLocations].shape, inputs[kScores].shape);
  const Shape& priors = inputs[kPriors].shape;
  if (sample_size(priors) != 2 * problem.boxes * 4 || (priors[0] != 1 && priors[0] != problem.samples)) {
    fail("it has {} boxes, so its priors must be 1x2x{}, but they are {}", problem.boxes, problem.boxes * 4,
         to_string(priors));
  }
  return {{DataType::kFloat32, {problem.samples, 1, problem.rows, kRowLength}},
          {DataType::kInt32, {problem.samples, 1, 1, 1}}};
}

void DetectionOutput::evaluate(Inputs inputs, Outputs outputs) const {
  const Problem problem = pose(selection, inputs[kLocations].shape(), inputs[kScores].shape());
  const Tensor boxes = decode_boxes(*this, problem, inputs[kLocations], inputs[kPriors]);
  const Tensor scores = sigmoid ? run(Unary{{UnaryFunction::kSigmoid}}, {inputs[kScores]}) : inputs[kScores];
  float* row = outputs[0].values<float>().data();
  int32_t* count = outputs[1].values<int32_t>().data();
  for (std::vector<Object>& objects : select_objects(selection, problem, boxes, scores)) {
    *count++ = static_cast<int32_t>(objects.size());
    objects.resize(problem.rows);
    for (const auto& [label, score, box] : objects)
      row = std::ranges::copy(std::array{0.0F, label, score, box[0], box[1], box[2], box[3]}, row).out;
  }
}

Replacement DetectionOutput::decompose(Emitter& emitter, const ValueIds& inputs) const {
  Composer emit(emitter);
  const Problem problem =
      pose(selection, emitter.shape_of(inputs[kLocations]), emitter.shape_of(inputs[kScores]));
  const int64_t n = problem.samples;
  const ValueId locations = emit.reshape(inputs[kLocations], {n, problem.boxes, problem.box_sets, 4});
  const ValueId priors =
      emit.reshape(inputs[kPriors], {emitter.shape_of(inputs[kPriors])[0], 2, problem.boxes, 4});
  const ValueId boxes = emit_decoding(*this, emitter, locations, priors);
  ValueId scores = emit.reshape(inputs[kScores], {n, problem.boxes, selection.classes});
  if (sigmoid) scores = emit(Unary{{UnaryFunction::kSigmoid}}, {scores});
  const Objects objects = emit_selection(selection, problem, emitter, boxes, scores);
  const ValueId columns = emit(Concat{2}, {objects.labels, objects.scores, objects.boxes});
  const ValueId rows = emit(Pad{.pads = {1, 0}, .axes = {2}}, {columns});
  return {{emit.reshape(rows, {n, 1, problem.rows, kRowLength}), emit.reshape(objects.count, {n, 1, 1, 1})}};
}

TensorTypes BatchedNms::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Problem problem = pose(selection, inputs[0].shape, inputs[1].shape);
  const TensorType column = {DataType::kFloat32, {problem.samples, problem.rows}};
  return {{DataType::kInt32, {problem.samples}},
          {DataType::kFloat32, {problem.samples, problem.rows, 4}},
          column,
          column};
}

void BatchedNms::evaluate(Inputs inputs, Outputs outputs) const {
  const Problem problem = pose(selection, inputs[0].shape(), inputs[1].shape());
  int32_t* count = outputs[0].values<int32_t>().data();
  size_t row = 0;
  for (std::vector<Object>& objects : select_objects(selection, problem, inputs[0], inputs[1])) {
    *count++ = static_cast<int32_t>(objects.size());
    objects.resize(problem.rows);
    for (const auto& [label, score, box] : objects) {
      std::ranges::copy(box, &outputs[1].values<float>()[row * 4]);
      outputs[2].values<float>()[row] = score;
      outputs[3].values<float>()[row++] = label;
    }
  }
}

Replacement BatchedNms::decompose(Emitter& emitter, const ValueIds& inputs) const {
  Composer emit(emitter);
  const Problem problem = pose(selection, emitter.shape_of(inputs[0]), emitter.shape_of(inputs[1]));
  const int64_t n = problem.samples;
  const ValueId boxes = emit.reshape(inputs[0], {n, problem.boxes, problem.box_sets, 4});
  const ValueId scores = emit.reshape(inputs[1], {n, problem.boxes, selection.classes});
  const Objects objects = emit_selection(selection, problem, emitter, boxes, scores);
  return {{emit.reshape(objects.count, {n}), objects.boxes, emit.reshape(objects.scores, {n, problem.rows}),
           emit.reshape(objects.labels, {n, problem.rows})}};
}

}  // namespace kiln
