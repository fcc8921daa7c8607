// DETR and its descendants: for each query, a box in fractions of the input and a logit for each class.
#include "base/log.h"
#include "base/tensor.h"
#include "vision/decoders/families.h"
#include "vision/decoders/table_decoder.h"

namespace kiln {
namespace {

/// DETR and YOLOS, which are trained with a softmax, have 100 queries. Those that are trained with a focal
/// loss have 300 or more, and outputs of the same names.
constexpr int64_t kMostSoftmaxQueries = 100;

std::optional<TableLayout> find_layout(const NetworkView& network) {
  const OutputView* box_output = network.find({"pred_boxes", "dets"});
  const OutputView* logit_output = network.find({"pred_logits", "logits", "labels"});
  if (box_output == nullptr || logit_output == nullptr || !is_float(logit_output->type)) return std::nullopt;
  const std::optional<Table> boxes = box_output->table_of(4);
  const std::optional<Table> logits = logit_output->table();
  if (!boxes || !logits || boxes->rows != logits->rows) return std::nullopt;
  return TableLayout{.name = "Deformable DETR",
                     .rows = boxes->rows,
                     .box = boxes->field(0, 4),
                     .format = {BoxForm::kCenter, BoxUnit::kFractions},
                     .scores = logits->field(0, logits->columns),
                     .score_form = ScoreForm::kLogits,
                     .is_end_to_end = true};
}

TableLayout require_layout(const NetworkView& network) {
  const std::optional<TableLayout> layout = find_layout(network);
  if (!layout) network.refuse("'pred_boxes' of Qx4, and 'pred_logits' or 'logits' of QxC");
  return *layout;
}

}  // namespace

bool is_detr(const NetworkView& network) {
  const std::optional<TableLayout> layout = find_layout(network);
  return layout && layout->rows <= kMostSoftmaxQueries && layout->scores.count > 1;
}

bool is_deformable_detr(const NetworkView& network) { return find_layout(network) && !is_detr(network); }

DecoderPointer make_detr(const NetworkView& network) {
  TableLayout layout = require_layout(network);
  if (layout.scores.count < 2) network.refuse("a logit for each class, and one for no object");
  if (!network.is_named()) {
    log_note(
        "assuming from its {} queries that the network is a DETR whose scores are a softmax, with a last "
        "class for no object; for sigmoids, name the parser KilnParseDeformableDetr",
        layout.rows);
  }
  layout.name = "DETR";
  layout.score_form = ScoreForm::kSoftmaxLogits;
  return make_table_decoder(layout, network);
}

DecoderPointer make_deformable_detr(const NetworkView& network) {
  const TableLayout layout = require_layout(network);
  if (!network.is_named()) {
    log_note(
        "assuming from its {} queries that the network is a DETR whose scores are sigmoids; for a softmax, "
        "name the parser KilnParseDetr",
        layout.rows);
  }
  return make_table_decoder(layout, network);
}

DecoderPointer make_tao_detr(const NetworkView& network) {
  TableLayout layout = require_layout(network);
  layout.format.edges = Edges::kLastPixel;
  layout.first_class = 1;
  return make_table_decoder(layout, network);
}

}  // namespace kiln
