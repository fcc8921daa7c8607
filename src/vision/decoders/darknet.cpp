// The raw heads of a Darknet YOLO network, with the anchors and classes of its cfg.
#include <nlohmann/json.hpp>

#include "base/tensor.h"
#include "graph/json_text.h"
#include "vision/decoders/box_reader.h"
#include "vision/decoders/families.h"

namespace kiln {
namespace {

/// The channels of one anchor.
enum Channel { kX, kY, kWidth, kHeight, kObjectness, kFirstClass };

/// A [yolo] or [region] section, and the output that feeds it.
struct Head {
  OutputView output;
  int classes = 0;
  /// Widths and heights, in fractions of the network's input.
  std::vector<std::pair<float, float>> anchors;
  /// Lets a centre reach the edges of its cell, or pass them.
  float scale_xy = 1;
  /// Scaled-YOLOv4: the network has applied the logistic function, and sizes are squares, not exponentials.
  bool new_coords = false;
  /// YOLOv2: the classes exclude one another.
  bool softmax = false;

  int64_t height() const { return output.shape[1]; }
  int64_t width() const { return output.shape[2]; }
  int64_t anchor_channels() const { return int64_t{kFirstClass} + classes; }
  float squashed(float raw) const { return new_coords ? raw : logistic(raw); }

  /// A row for each anchor in each cell. No class can score more than the objectness, so that is the gate.
  RowQuery query(float threshold) const {
    const int64_t stride = output.strides[0];
    const std::array row_strides = {anchor_channels() * stride, output.strides[2]};
    return {.rows = {std::ssize(anchors), height() * width()},
            .gate = {output.index, kObjectness * stride, row_strides},
            .threshold = new_coords ? threshold : logit_gate(threshold),
            .fields = {{output.index, 0, row_strides, anchor_channels(), stride}}};
  }

  /// The centre and the size, in fractions of the input.
  std::array<float, 4> box(int64_t index, std::span<const float> row) const {
    const auto offset_in_cell = [&](float raw) { return (squashed(raw) - 0.5F) * scale_xy + 0.5F; };
    const auto growth = [&](float raw) { return new_coords ? 4 * raw * raw : std::exp(raw); };
    const auto [anchor_width, anchor_height] = anchors[index / (height() * width())];
    const int64_t x = index % width();
    const int64_t y = index / width() % height();
    return {(x + offset_in_cell(row[kX])) / width(), (y + offset_in_cell(row[kY])) / height(),
            anchor_width * growth(row[kWidth]), anchor_height * growth(row[kHeight])};
  }
};

Head read_head(const nlohmann::json& description, const NetworkView& network) {
  const std::string name = description.at("output");
  const OutputView* output = network.find({name});
  if (output == nullptr) {
    fail(
        "detection needs the output '{}', which the engine lacks; build it without --output or "
        "output-blob-names",
        name);
  }
  Head head = {.output = *output,
               .classes = to_integer<int>(description.at("classes")),
               .anchors = description.at("anchors").get<decltype(Head::anchors)>(),
               .scale_xy = description.at("scale_xy"),
               .new_coords = description.at("new_coords"),
               .softmax = description.at("softmax")};
  const int64_t channels = std::ssize(head.anchors) * head.anchor_channels();
  if (head.classes < 1 || !is_float(output->type) || output->shape.size() != 3 ||
      output->shape[0] != channels) {
    fail("the output '{}' is {} {}, but {} anchors and {} classes need {} floating-point channels", name,
         to_string(output->type), to_string(output->shape), head.anchors.size(), head.classes, channels);
  }
  const bool in_cells = description.at("anchor_unit") == "cells";
  for (auto& [width, height] : head.anchors) {
    width /= in_cells ? head.width() : network.input.width;
    height /= in_cells ? head.height() : network.input.height;
  }
  return head;
}

class DarknetDecoder final : public BoxDecoder {
 public:
  explicit DarknetDecoder(const NetworkView& network) : input_(network.input), options_(network.options) {
    try {
      for (const nlohmann::json& head : parse_json(network.metadata_at("yolo_heads"))) {
        heads_.push_back(read_head(head, network));
      }
    } catch (const nlohmann::json::exception& error) {
      fail("the description of the YOLO heads is damaged: {}", error.what());
    }
  }

  std::string name() const override { return "Darknet YOLO"; }

  std::optional<int> class_count() const override {
    int count = 0;
    for (const Head& head : heads_) count = std::max(count, head.classes);
    return count;
  }

  OutputRequest request() const override {
    OutputRequest request;
    for (const Head& head : heads_) request.queries.push_back(head.query(options_.threshold));
    return request;
  }

  std::vector<Candidate> decode(const SampleOutputs& outputs) const override {
    std::vector<Candidate> candidates;
    for (size_t i = 0; i < heads_.size(); ++i) decode_head(heads_[i], outputs.rows[i], candidates);
    return candidates;
  }

 private:
  void decode_head(const Head& head, const Rows& rows, std::vector<Candidate>& candidates) const {
    const BoxFormat format = {BoxForm::kCenter, BoxUnit::kFractions,
                              options_.keeps_every_class ? Edges::kOpen : Edges::kClamped};
    std::vector<float> classes(head.classes);
    for (size_t position = 0; position < rows.indices.size(); ++position) {
      const std::span<const float> row = rows.row(position);
      const std::optional<Box> box = read_box(head.box(rows.indices[position], row), format, input_);
      if (!box) continue;
      std::ranges::copy(row.subspan(kFirstClass), classes.begin());
      if (head.softmax) apply_softmax(classes);
      const float objectness = head.squashed(row[kObjectness]);
      const auto score_of = [&](int class_id) {
        return objectness * (head.softmax ? classes[class_id] : head.squashed(classes[class_id]));
      };
      if (options_.keeps_every_class) {
        for (int class_id = 0; class_id < head.classes; ++class_id) {
          const float score = score_of(class_id);
          if (score > options_.threshold && std::isfinite(score))
            candidates.push_back({class_id, score, *box});
        }
      } else if (const int best = position_of_largest(classes); passes(score_of(best), options_.threshold)) {
        candidates.push_back({best, score_of(best), *box});
      }
    }
  }

  std::vector<Head> heads_;
  SampleLayout input_;
  DecoderOptions options_;
};

}  // namespace

bool is_darknet(const NetworkView& network) { return network.metadata.contains("yolo_heads"); }

DecoderPointer make_darknet(const NetworkView& network) {
  if (!is_darknet(network)) network.refuse("a Darknet model with [yolo] or [region] sections");
  return std::make_unique<DarknetDecoder>(network);
}

}  // namespace kiln
