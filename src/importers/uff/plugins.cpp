// The TensorRT plugins that detectors in UFF end with. The converter writes their names after an underscore.
#include "graph/ops/detection.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "importers/uff/operations.h"

namespace kiln::uff {
namespace {

using enum Channels;

struct AnchorSize {
  double width;
  double height;
};

/// The anchors of each cell of a feature map, as fractions of the image.
std::vector<AnchorSize> anchor_sizes(const Record& record, int64_t level, int64_t levels) {
  constexpr double kSmallestScale = 0.1;
  constexpr size_t kFirstLevelAnchors = 3;
  const double least = record.real("minSize");
  const double step =
      (record.real("maxSize") - least) / static_cast<double>(std::max<int64_t>(levels - 1, 1));
  const auto scale = [&](int64_t at) { return at == levels ? 1 : least + step * static_cast<double>(at); };
  std::vector<AnchorSize> sizes;
  const auto add = [&](double side, double ratio) {
    if (!(side > 0 && ratio > 0)) fail("its sizes and aspect ratios must be positive");
    sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  };

  const Reals ratios = record.reals("aspectRatios");
  if (ratios.size() < kFirstLevelAnchors) fail("it needs at least {} aspect ratios", kFirstLevelAnchors);
  if (level == 0) {
    for (size_t i = 0; i < kFirstLevelAnchors; ++i) add(i == 0 ? kSmallestScale : scale(0), ratios[i]);
    return sizes;
  }
  for (const double ratio : ratios) add(scale(level), ratio);
  add(std::sqrt(scale(level) * scale(level + 1)), 1);
  return sizes;
}

/// [1, 2, rows * columns * anchors * 4, 1]: the corners of the boxes, then their variances.
Tensor anchor_grid(int64_t rows, int64_t columns, const std::vector<AnchorSize>& sizes,
                   const Reals& variances) {
  constexpr int64_t kLongestSide = 1 << 12;
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > kLongestSide)
    fail("a feature map cannot be {}x{}", rows, columns);
  if (variances.size() != 4) fail("it needs 4 variances, but has {}", variances.size());
  const int64_t count = rows * columns * std::ssize(sizes) * 4;
  Tensor grid(DataType::kFloat32, {1, 2, count, 1});
  const std::span<float> values = grid.values<float>();
  auto next = values.begin();
  for (int64_t row = 0; row < rows; ++row) {
    const double y = (static_cast<double>(row) + 0.5) / static_cast<double>(rows);
    for (int64_t column = 0; column < columns; ++column) {
      const double x = (static_cast<double>(column) + 0.5) / static_cast<double>(columns);
      for (const auto& [width, height] : sizes) {
        for (const double edge : {x - width / 2, y - height / 2, x + width / 2, y + height / 2})
          *next++ = static_cast<float>(edge);
      }
    }
  }
  for (int64_t i = 0; i < count; ++i) values[count + i] = static_cast<float>(variances[i % 4]);
  return grid;
}

/// Each feature map is given by `kSides` numbers: its side, or its height and width.
template <int64_t kSides>
ValueIds grid_anchor(Layer& layer) {
  const Record& record = layer.record();
  const int64_t levels = record.integer("numLayers");
  const Ints sides = record.integers("featureMapShapes");
  if (levels < 1 || std::ssize(sides) % kSides != 0 || std::ssize(sides) / kSides != levels)
    fail("its {} 'featureMapShapes' do not fit {} layers", sides.size(), levels);
  ValueIds grids;
  for (int64_t level = 0; level < levels; ++level) {
    grids.push_back(
        layer.constant(anchor_grid(sides[level * kSides], sides[level * kSides + kSides - 1],
                                   anchor_sizes(record, level, levels), record.reals("variance"))));
  }
  return grids;
}

ValueIds flatten_concat(Layer& layer) {
  if (layer.record().integer_or("axis", 1) != 1 || layer.record().integer_or("ignoreBatch", 0) != 0)
    fail("only axis 1 without 'ignoreBatch' is supported");
  ValueIds rows;
  for (const ValueId input : layer.inputs()) rows.push_back(layer.add(Flatten{}, {input}));
  return {layer.add(Unsqueeze{{2, 3}}, {layer.add(Concat{1}, rows)})};
}

BoxSelection selection_of(const Record& record, std::string_view score_field, std::string_view iou_field) {
  BoxSelection selection;
  selection.classes = record.integer("numClasses");
  selection.background = record.integer("backgroundLabelId");
  selection.share_location = record.integer_or("shareLocation", 1) != 0;
  selection.score_threshold = record.real(score_field);
  selection.top_k = record.integer("topK");
  selection.keep_top_k = record.integer("keepTopK");
  selection.iou_threshold = record.real(iou_field);
  // Boxes in pixels include both of their ends, as in Caffe.
  const bool in_pixels = record.integer_or("isNormalized", 1) == 0;
  selection.side_offset = in_pixels && record.integer_or("caffeSemantics", 1) != 0 ? 1 : 0;
  return selection;
}

/// TAO's SSD relies on TensorRT taking a softmax along axis 1, and moves that axis to the end afterwards.
/// Since the last axis of the scores is the class, no other reading makes sense.
void aim_softmax_at_classes(Layer& layer, ValueId scores) {
  const Node* mover = layer.producer(scores);
  while (mover != nullptr && mover->op.as<Reshape>() != nullptr) mover = layer.producer(mover->inputs[0]);
  const auto* transpose = mover != nullptr ? mover->op.as<Transpose>() : nullptr;
  if (transpose == nullptr || transpose->perm.empty() || transpose->perm.back() != 1) return;
  Node* source = layer.producer(mover->inputs[0]);
  if (source != nullptr && source->op.as<Softmax>() != nullptr) source->op = Softmax{1};
}

ValueIds nms(Layer& layer) {
  const Record& record = layer.record();
  const Ints positions = record.has("inputOrder") ? record.integers("inputOrder") : Ints{0, 2, 1};
  if (!std::ranges::is_permutation(positions, identity_permutation(3)))
    fail("its 'inputOrder', {}, must have each of 0, 1 and 2", to_string(Attribute(positions)));
  const int64_t code = record.integer_or("codeType", static_cast<int64_t>(BoxCode::kCentreSizeYx));
  if (code < 0 || code >= std::ssize(enum_names(BoxCode{}))) fail("the 'codeType' {} is not known", code);

  DetectionOutput op = {.selection = selection_of(record, "confidenceThreshold", "nmsThreshold"),
                        .code = static_cast<BoxCode>(code),
                        .variance_in_target = record.integer_or("varianceEncodedInTarget", 0) != 0,
                        .sigmoid = record.integer_or("confSigmoid", 0) != 0};
  // With this code the plugin always applies the variances.
  if (op.code == BoxCode::kCentreSizeYx) op.variance_in_target = false;
  op.selection.clip = true;
  const ValueIds inputs = permuted(layer.inputs(), positions);
  aim_softmax_at_classes(layer, inputs[DetectionOutput::kScores]);
  return layer.add_with_outputs(op, inputs, 2);
}

ValueIds batched_nms(Layer& layer) {
  BatchedNms op = {selection_of(layer.record(), "scoreThreshold", "iouThreshold")};
  op.selection.clip = layer.record().integer_or("clipBoxes", 1) != 0;
  return layer.add_with_outputs(op, layer.inputs(), 4);
}

ValueIds resize_nearest(Layer& layer) {
  Resize op;
  op.scales.assign(2, layer.record().real("scale"));
  op.axes = layer.is_channels_last() ? Ints{1, 2} : Ints{2, 3};
  op.coordinates = CoordinateMode::kAsymmetric;
  op.nearest_mode = NearestMode::kFloor;
  return {layer.add(op, layer.inputs())};
}

ValueIds batch_tile(Layer& layer) {
  const Shape tile = layer.constant_input(1, "second input").shape();
  if (tile.size() < 2 || tile[0] != 1)
    fail("its constant is {}, but must have a batch of 1", to_string(tile));
  const ValueId batch = layer.add(ShapeOf{0, 1}, {layer.input(0)});
  const ValueId ones = layer.constant(make_tensor({std::ssize(tile) - 1}, Ints(tile.size() - 1, 1)));
  return {layer.add(Expand{}, {layer.input(1)}, {{"shape", layer.add(Concat{0}, {batch, ones})}})};
}

constexpr Operation kPlugins[] = {
    {"_BatchTilePlugin_TRT", {2, 2}, kUnknown, batch_tile},
    {"_BatchedNMS_TRT", {2, 2}, kUnknown, batched_nms},
    {"_FlattenConcat_TRT", {1, SIZE_MAX}, kUnknown, flatten_concat},
    {"_GridAnchorRect_TRT", {0, 0}, kUnknown, grid_anchor<2>},
    {"_GridAnchor_TRT", {0, 0}, kUnknown, grid_anchor<1>},
    {"_NMS_TRT", {3, 3}, kUnknown, nms},
    {"_ResizeNearest_TRT", {1, 1}, kAsInput, resize_nearest},
};

}  // namespace

std::span<const Operation> plugins() { return kPlugins; }

}  // namespace kiln::uff
