#include "vision/decoders/table_decoder.h"

#include "base/tensor.h"

namespace kiln {
namespace {

/// A higher class number is damage, and would have someone make that many labels.
constexpr int kMostClasses = 1 << 16;
/// Room for the rounding of FP16 and INT8, in numbers that tell one layout from another.
constexpr float kLargestProbability = 1.25F;
constexpr float kClassNumberTolerance = 0.05F;

class TableDecoder final : public BoxDecoder {
 public:
  TableDecoder(TableLayout layout, const NetworkView& network)
      : layout_(std::move(layout)), input_(network.input), threshold_(network.options.threshold) {
    if (!network.options.wants_masks) layout_.masks = nullptr;
  }

  std::string name() const override { return layout_.name; }
  bool is_end_to_end() const override { return layout_.is_end_to_end; }

  std::optional<int> class_count() const override {
    if (layout_.class_id) return layout_.class_count;
    return static_cast<int>(layout_.scores.count) - (layout_.score_form == ScoreForm::kSoftmaxLogits ? 1 : 0);
  }

  OutputRequest request() const override {
    RowQuery query = {.rows = {1, layout_.rows},
                      .gate = layout_.objectness.value_or(layout_.scores),
                      .threshold = gate(),
                      .fields = {layout_.box, layout_.scores}};
    if (layout_.class_id) query.fields.push_back(*layout_.class_id);
    if (layout_.objectness) query.fields.push_back(*layout_.objectness);
    if (layout_.count) query.fields.push_back({.output = *layout_.count});
    OutputRequest request = {.queries = {query}};
    if (layout_.masks) layout_.masks->extend(request);
    return request;
  }

  std::vector<Candidate> decode(const SampleOutputs& outputs) const override {
    const Rows& rows = outputs.rows[0];
    std::vector<Candidate> candidates;
    for (int position = 0; position < std::ssize(rows.indices); ++position) {
      const Row row = split(rows.row(position));
      if (layout_.count && !(rows.indices[position] < row.count)) continue;
      auto [class_id, score] = layout_.class_id ? stated_class(row) : best_class(row.scores);
      if (layout_.is_assumed) check_probability(score);
      score *= row.objectness;
      if (class_id < layout_.first_class || !passes(score, threshold_)) continue;
      if (const std::optional<Box> box = read_box(row.box, layout_.format, input_)) {
        candidates.push_back({.class_id = class_id, .score = score, .box = *box, .row = position});
      }
    }
    return candidates;
  }

  std::shared_ptr<const Mask> mask_of(const Candidate& candidate,
                                      const SampleOutputs& outputs) const override {
    return layout_.masks && candidate.row >= 0 ? layout_.masks->mask_of(candidate, outputs) : nullptr;
  }

 private:
  struct Row {
    std::span<const float, 4> box;
    std::span<const float> scores;
    float class_id = 0;
    float objectness = 1;
    float count = 0;
  };

  struct Choice {
    /// Negative for none.
    int class_id = -1;
    float score = 0;
  };

  float gate() const {
    if (layout_.score_form == ScoreForm::kSoftmaxLogits) return kAnyValue;  // No logit tells by itself.
    return layout_.score_form == ScoreForm::kLogits ? logit_gate(threshold_) : threshold_;
  }

  /// In the order of request().
  Row split(std::span<const float> values) const {
    Row row = {.box = values.first<4>(), .scores = values.subspan(4, layout_.scores.count)};
    size_t next = 4 + row.scores.size();
    if (layout_.class_id) row.class_id = values[next++];
    if (layout_.objectness) row.objectness = values[next++];
    if (layout_.count) row.count = values[next];
    return row;
  }

  Choice stated_class(const Row& row) const {
    const float nearest = std::round(row.class_id);
    if (layout_.is_assumed && std::abs(row.class_id - nearest) > kClassNumberTolerance) {
      refuse("a class number", row.class_id);
    }
    if (!(nearest >= 0 && nearest < layout_.class_count.value_or(kMostClasses))) return {};
    return {static_cast<int>(nearest), row.scores[0]};
  }

  Choice best_class(std::span<const float> scores) const {
    const int best = position_of_largest(scores.first(*class_count()));
    if (layout_.score_form == ScoreForm::kProbabilities) return {best, scores[best]};
    if (layout_.score_form == ScoreForm::kLogits) return {best, logistic(scores[best])};
    float sum = 0;
    for (const float logit : scores) sum += std::exp(logit - scores[best]);
    return {best, 1 / sum};
  }

  void check_probability(float score) const {
    if (std::isfinite(score) && score > kLargestProbability) refuse("a score from 0 to 1", score);
  }

  [[noreturn]] void refuse(std::string_view expected, float found) const {
    fail(
        "the outputs were taken for those of {}, but have {} in place of {}; name the right parser "
        "(docs/decoders.md) with parse-bbox-func-name, or without a config --parser",
        layout_.name, found, expected);
  }

  TableLayout layout_;
  SampleLayout input_;
  float threshold_;
};

/// Exporters differ in the order of their outputs, so names and types come first.
bool is_classes_rather_than(const OutputView& one, const OutputView& other) {
  const auto mentions = [](const OutputView& output, std::string_view word) {
    return output.name.find(word) != std::string::npos;
  };
  return mentions(one, "class") || mentions(one, "label") || mentions(other, "score") ||
         (!is_float(one.type) && is_float(other.type));
}

}  // namespace

std::unique_ptr<BoxDecoder> make_table_decoder(TableLayout layout, const NetworkView& network) {
  return std::make_unique<TableDecoder>(std::move(layout), network);
}

TableLayout box_score_class_layout(std::string name, const Table& table, const BoxFormat& format) {
  return {.name = std::move(name),
          .rows = table.rows,
          .box = table.field(0, 4),
          .format = format,
          .scores = table.field(4),
          .class_id = table.field(5)};
}

std::optional<TableLayout> separate_outputs_layout(std::string name, const NetworkView& network,
                                                   const BoxFormat& format) {
  std::optional<Table> boxes;
  std::vector<const OutputView*> lists;
  for (const OutputView& output : network.outputs) {
    if (!boxes && output.table_of(4)) {
      boxes = output.table();
    } else {
      lists.push_back(&output);
    }
  }
  if (!boxes) return std::nullopt;
  std::optional<size_t> count;
  const auto single = std::ranges::find(lists, 1, &OutputView::size);
  if (lists.size() == 3 && single != lists.end()) {
    count = (*single)->index;
    lists.erase(single);
  }
  if (lists.size() != 2 || lists[0]->size() != boxes->rows || lists[1]->size() != boxes->rows) {
    return std::nullopt;
  }
  if (is_classes_rather_than(*lists[0], *lists[1])) std::swap(lists[0], lists[1]);
  return TableLayout{.name = std::move(name),
                     .rows = boxes->rows,
                     .box = boxes->field(0, 4),
                     .format = format,
                     .scores = lists[0]->list().field(0),
                     .class_id = lists[1]->list().field(0),
                     .count = count};
}

}  // namespace kiln
