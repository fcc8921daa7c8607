// Two-stage detectors: Caffe's Faster R-CNN, and TAO's Mask R-CNN.
#include "vision/decoders/families.h"
#include "vision/decoders/table_decoder.h"

namespace kiln {
namespace {

/// Each region has a probability for each class, and four numbers that refine it for that class. Class 0 is
/// the background.
class FasterRcnnDecoder final : public BoxDecoder {
 public:
  FasterRcnnDecoder(const Table& regions, const Table& changes, const Table& scores,
                    const NetworkView& network)
      : classes_(static_cast<int>(scores.columns)),
        input_(network.input),
        query_{
            .rows = {1, regions.rows},
            .gate = scores.field(1, classes_ - 1),
            .threshold = network.options.threshold,
            .fields = {regions.field(0, 4), scores.field(0, classes_), changes.field(0, changes.columns)}} {}

  std::string name() const override { return "Faster R-CNN"; }
  std::optional<int> class_count() const override { return classes_; }
  OutputRequest request() const override { return {.queries = {query_}}; }

  std::vector<Candidate> decode(const SampleOutputs& outputs) const override {
    const Rows& rows = outputs.rows[0];
    std::vector<Candidate> candidates;
    for (size_t position = 0; position < rows.indices.size(); ++position) {
      const std::span<const float> row = rows.row(position);
      const float width = row[2] - row[0] + 1;
      const float height = row[3] - row[1] + 1;
      for (int class_id = 1; class_id < classes_; ++class_id) {
        const float score = row[4 + class_id];
        if (!passes(score, query_.threshold)) continue;
        const std::span<const float> change = row.subspan(4 + classes_ + 4 * class_id);
        const std::array refined = {row[0] + (0.5F + change[0]) * width, row[1] + (0.5F + change[1]) * height,
                                    std::exp(change[2]) * width, std::exp(change[3]) * height};
        const BoxFormat format = {BoxForm::kCenter, BoxUnit::kPixels, Edges::kInclusive};
        if (const std::optional<Box> box = read_box(refined, format, input_)) {
          candidates.push_back({class_id, score, *box});
        }
      }
    }
    return candidates;
  }

 private:
  int classes_;
  SampleLayout input_;
  RowQuery query_;
};

std::optional<Table> table_named(const NetworkView& network, std::string_view name) {
  const OutputView* output = network.find({name});
  return output != nullptr ? output->table() : std::nullopt;
}

}  // namespace

bool is_faster_rcnn(const NetworkView& network) {
  return network.find({"rois"}) != nullptr && network.find({"cls_prob"}) != nullptr;
}

bool is_mask_rcnn(const NetworkView& network) { return network.find({"generate_detections"}) != nullptr; }

DecoderPointer make_faster_rcnn(const NetworkView& network) {
  const std::optional<Table> regions = table_named(network, "rois");
  const std::optional<Table> changes = table_named(network, "bbox_pred");
  const std::optional<Table> scores = table_named(network, "cls_prob");
  if (!regions || !changes || !scores || regions->columns != 4 || scores->columns < 2 ||
      changes->columns != 4 * scores->columns || changes->rows != regions->rows ||
      scores->rows != regions->rows) {
    network.refuse("'rois' of Nx4, 'cls_prob' of NxC and 'bbox_pred' of Nx4C");
  }
  return std::make_unique<FasterRcnnDecoder>(*regions, *changes, *scores, network);
}

DecoderPointer make_mask_rcnn(const NetworkView& network) {
  const std::optional<Table> table = table_named(network, "generate_detections");
  const OutputView* masks = network.find_containing("mask_fcn_logits");
  if (!table || table->columns != 6 || masks == nullptr || masks->shape.size() != 4 ||
      masks->shape[0] != table->rows || masks->size() == 0) {
    network.refuse("'generate_detections' of Nx6, and 'mask_fcn_logits/BiasAdd' of NxCxHxW");
  }
  return make_table_decoder({.name = "Mask R-CNN",
                             .rows = table->rows,
                             .box = table->field(0, 4),
                             .format = {BoxForm::kCornersYFirst, BoxUnit::kPixels, Edges::kLastPixel},
                             .scores = table->field(5),
                             .class_id = table->field(4),
                             .class_count = static_cast<int>(masks->shape[1]),
                             .is_end_to_end = true,
                             .masks = masks_by_class(*masks)},
                            network);
}

}  // namespace kiln
