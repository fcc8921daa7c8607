#include "vision/yolo.h"

#include <nlohmann/json.hpp>

#include "base/tensor.h"
#include "graph/json_text.h"

namespace kiln {
namespace {

/// The channels of one anchor.
enum Channel { kX, kY, kWidth, kHeight, kObjectness, kFirstClass };

size_t find_output(std::span<const TensorInfo> outputs, const std::string& name) {
  const auto found = std::ranges::find(outputs, name, &TensorInfo::name);
  if (found == outputs.end()) {
    fail("detection needs the output '{}', which the engine lacks; build it without --output", name);
  }
  return found - outputs.begin();
}

YoloHead read_head(const nlohmann::json& description, const SampleLayout& input,
                   std::span<const TensorInfo> outputs, AxisOrder order) {
  YoloHead head = {.output = find_output(outputs, description.at("output")),
                   .classes = to_integer<int>(description.at("classes")),
                   .anchors = description.at("anchors").get<decltype(YoloHead::anchors)>(),
                   .scale_xy = description.at("scale_xy"),
                   .new_coords = description.at("new_coords"),
                   .softmax = description.at("softmax")};
  const TensorInfo& output = outputs[head.output];
  const int64_t channels = std::ssize(head.anchors) * (int64_t{kFirstClass} + head.classes);
  if (head.classes < 1 || !is_float(output.type) || output.shape.size() != 4 ||
      SampleLayout(output.shape, order).channels != channels) {
    fail("the output '{}' is {} {}, but {} anchors and {} classes need {} floating-point channels",
         output.name, to_string(output.type), to_string(output.shape), head.anchors.size(), head.classes,
         channels);
  }
  const SampleLayout units =
      description.at("anchor_unit") == "cells" ? SampleLayout(output.shape, order) : input;
  for (auto& [width, height] : head.anchors) {
    width /= units.width;
    height /= units.height;
  }
  return head;
}

float logistic(float x) { return 1 / (1 + std::exp(-x)); }

/// What one anchor predicts in one cell.
template <class T>
class Prediction {
 public:
  Prediction(const YoloHead& head, const T* channels, int64_t stride)
      : head_(head), channels_(channels), stride_(stride) {}

  float objectness() const { return squashed(kObjectness); }

  void read_probabilities(std::vector<float>& probabilities) const {
    for (int i = 0; i < head_.classes; ++i) {
      probabilities[i] = head_.softmax ? raw(kFirstClass + i) : squashed(kFirstClass + i);
    }
    if (!head_.softmax) return;
    const float largest = std::ranges::max(probabilities);
    float sum = 0;
    for (float& value : probabilities) sum += value = std::exp(value - largest);
    for (float& value : probabilities) value /= sum;
  }

  Box box(int64_t anchor, int64_t row, int64_t column, const SampleLayout& grid) const {
    const float x = (column + offset_in_cell(kX)) / grid.width;
    const float y = (row + offset_in_cell(kY)) / grid.height;
    const float width = head_.anchors[anchor].first * growth(kWidth);
    const float height = head_.anchors[anchor].second * growth(kHeight);
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

 private:
  float raw(int channel) const { return convert_element<float>(channels_[channel * stride_]); }
  float squashed(int channel) const { return head_.new_coords ? raw(channel) : logistic(raw(channel)); }
  float offset_in_cell(int channel) const { return (squashed(channel) - 0.5F) * head_.scale_xy + 0.5F; }
  float growth(int channel) const {
    return head_.new_coords ? 4 * raw(channel) * raw(channel) : std::exp(raw(channel));
  }

  const YoloHead& head_;
  const T* channels_;
  int64_t stride_;
};

/// Damaged weights, or an overflow in FP16, give boxes that are infinite or not numbers.
bool is_plausible(const Box& box) {
  constexpr float kLargest = 1e6;
  return std::abs(box.x1) + std::abs(box.y1) + std::abs(box.x2) + std::abs(box.y2) < kLargest;
}

template <class T>
void decode_head(const YoloHead& head, const T* sample, const SampleLayout& grid, float threshold,
                 std::vector<Candidate>& candidates) {
  std::vector<float> probabilities(head.classes);
  for (int64_t anchor = 0; anchor < std::ssize(head.anchors); ++anchor) {
    const T* first = sample + anchor * (kFirstClass + head.classes) * grid.channel_stride;
    for (int64_t cell = 0; cell < grid.height * grid.width; ++cell) {
      const Prediction<T> prediction(head, first + cell * grid.pixel_stride, grid.channel_stride);
      const float objectness = prediction.objectness();
      if (objectness <= threshold) continue;  // No class can score more, so most cells end here.
      const Box box = prediction.box(anchor, cell / grid.width, cell % grid.width, grid);
      if (!is_plausible(box)) continue;
      prediction.read_probabilities(probabilities);
      for (int class_id = 0; class_id < head.classes; ++class_id) {
        const float score = objectness * probabilities[class_id];
        if (score > threshold) candidates.push_back({class_id, score, box});
      }
    }
  }
}

}  // namespace

YoloDecoder::YoloDecoder(std::string_view heads, const SampleLayout& input,
                         std::span<const TensorInfo> outputs, AxisOrder order)
    : order_(order) {
  try {
    for (const nlohmann::json& head : parse_json(heads)) {
      heads_.push_back(read_head(head, input, outputs, order));
    }
  } catch (const nlohmann::json::exception& error) {
    fail("the description of the YOLO heads is damaged: {}", error.what());
  }
}

int YoloDecoder::class_count() const {
  int count = 0;
  for (const YoloHead& head : heads_) count = std::max(count, head.classes);
  return count;
}

std::vector<Candidate> YoloDecoder::decode(std::span<const Tensor> outputs, int64_t sample,
                                           float threshold) const {
  std::vector<Candidate> candidates;
  for (const YoloHead& head : heads_) {
    const Tensor& output = outputs[head.output];
    const SampleLayout grid(output.shape(), order_);
    const int64_t start = grid.offset(sample, 0, 0, 0);
    if (output.type() == DataType::kFloat16) {
      decode_head(head, &output.values<Float16>()[start], grid, threshold, candidates);
    } else {
      decode_head(head, &output.values<float>()[start], grid, threshold, candidates);
    }
  }
  return candidates;
}

}  // namespace kiln
