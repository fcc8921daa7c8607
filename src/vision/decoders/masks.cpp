#include "vision/decoders/masks.h"

#include <algorithm>
#include <numeric>

#include "vision/decoders/box_reader.h"

namespace kiln {
namespace {

float probability_of(float logit) { return std::isnan(logit) ? 0 : logistic(logit); }

class MasksByClass final : public MaskSource {
 public:
  explicit MasksByClass(OutputView logits) : logits_(std::move(logits)) {}

  void extend(OutputRequest& request) const override {
    request.queries[0].fields.push_back(
        {.output = logits_.index, .row_strides = {0, row_size()}, .count = row_size()});
  }

  std::shared_ptr<const Mask> mask_of(const Candidate& candidate,
                                      const SampleOutputs& outputs) const override {
    if (candidate.class_id >= logits_.shape[1]) return nullptr;
    auto mask = std::make_shared<Mask>();
    mask->height = static_cast<int>(logits_.shape[2]);
    mask->width = static_cast<int>(logits_.shape[3]);
    const int64_t area = logits_.shape[2] * logits_.shape[3];
    const std::span<const float> classes = outputs.rows[0].row(candidate.row).last(row_size());
    mask->values.resize(area);
    std::ranges::transform(classes.subspan(candidate.class_id * area, area), mask->values.begin(),
                           probability_of);
    return mask;
  }

 private:
  int64_t row_size() const { return logits_.size() / logits_.shape[0]; }

  OutputView logits_;
};

/// A point of a mask, between two cells of the prototypes.
struct Tap {
  int64_t first = 0;
  int64_t second = 0;
  float share_of_second = 0;
};

/// Points about a cell apart, from `start` to `end` of an input of `size` pixels that `cells` cover.
std::vector<Tap> taps_along(float start, float end, int64_t size, int64_t cells) {
  const float cells_per_pixel = static_cast<float>(cells) / size;
  const float length = (end - start) * cells_per_pixel;
  std::vector<Tap> taps(static_cast<size_t>(std::clamp<float>(std::ceil(length), 1, cells)));
  for (size_t i = 0; i < taps.size(); ++i) {
    const float center = start * cells_per_pixel + (i + 0.5F) * length / taps.size();
    const float place = std::clamp<float>(center - 0.5F, 0, cells - 1);
    const auto first = static_cast<int64_t>(place);
    taps[i] = {first, std::min(first + 1, cells - 1), place - first};
  }
  return taps;
}

class PrototypeMasks final : public MaskSource {
 public:
  PrototypeMasks(const RowField& weights, OutputView prototypes, const SampleLayout& input)
      : weights_(weights), prototypes_(std::move(prototypes)), input_(input) {}

  void extend(OutputRequest& request) const override {
    request.queries[0].fields.push_back(weights_);
    const Ints& strides = prototypes_.strides;
    const RowField first = {.output = prototypes_.index, .row_strides = {strides[1], strides[2]}};
    const RowField all = {first.output, 0, first.row_strides, weights_.count, strides[0]};
    request.queries.push_back({{height(), width()}, first, kAnyValue, {all}});
  }

  std::shared_ptr<const Mask> mask_of(const Candidate& candidate,
                                      const SampleOutputs& outputs) const override {
    const Rows& cells = outputs.rows.back();
    if (std::ssize(cells.indices) != height() * width()) return nullptr;  // Some were not numbers.
    const std::span<const float> weights = outputs.rows[0].row(candidate.row).last(weights_.count);
    const std::vector<Tap> across = taps_along(candidate.box.x1, candidate.box.x2, input_.width, width());
    const std::vector<Tap> down = taps_along(candidate.box.y1, candidate.box.y2, input_.height, height());

    // Only the cells under the box are mixed.
    std::vector<float> logits(height() * width());
    for (int64_t y = down.front().first; y <= down.back().second; ++y) {
      for (int64_t x = across.front().first; x <= across.back().second; ++x) {
        const float* cell = &cells.values[(y * width() + x) * weights_.count];
        logits[y * width() + x] = std::transform_reduce(weights.begin(), weights.end(), cell, 0.0F);
      }
    }

    auto mask = std::make_shared<Mask>();
    mask->width = static_cast<int>(across.size());
    mask->height = static_cast<int>(down.size());
    for (const Tap& y : down) {
      for (const Tap& x : across) {
        const auto in_row = [&](int64_t row) {
          return std::lerp(logits[row * width() + x.first], logits[row * width() + x.second],
                           x.share_of_second);
        };
        mask->values.push_back(
            probability_of(std::lerp(in_row(y.first), in_row(y.second), y.share_of_second)));
      }
    }
    return mask;
  }

 private:
  int64_t height() const { return prototypes_.shape[1]; }
  int64_t width() const { return prototypes_.shape[2]; }

  RowField weights_;
  OutputView prototypes_;
  SampleLayout input_;
};

}  // namespace

std::shared_ptr<const MaskSource> masks_by_class(const OutputView& logits) {
  return std::make_shared<MasksByClass>(logits);
}

std::shared_ptr<const MaskSource> masks_from_prototypes(const RowField& weights, const OutputView& prototypes,
                                                        const SampleLayout& input) {
  return std::make_shared<PrototypeMasks>(weights, prototypes, input);
}

}  // namespace kiln
