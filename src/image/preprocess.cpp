#include "image/preprocess.h"

#include "base/tensor.h"

namespace kiln {
namespace {

constexpr int64_t kRowsInTask = 32;

/// An output position lies between two source positions.
struct Tap {
  int before;
  int after;
  float weight_of_after;
};

std::vector<Tap> make_taps(int source_size, int64_t size) {
  std::vector<Tap> taps(size);
  const double step = static_cast<double>(source_size) / size;
  for (int64_t i = 0; i < size; ++i) {
    const double position = std::clamp((i + 0.5) * step - 0.5, 0.0, source_size - 1.0);
    const int before = static_cast<int>(position);
    taps[i] = {before, std::min(before + 1, source_size - 1), static_cast<float>(position - before)};
  }
  return taps;
}

/// Makes the rows of one stretched picture.
class RowSampler {
 public:
  RowSampler(const Image& image, const SampleLayout& layout)
      : image_(image),
        layout_(layout),
        columns_(make_taps(image.width(), layout.width)),
        rows_(make_taps(image.height(), layout.height)),
        blended_(static_cast<size_t>(image.width()) * Image::kChannels) {}

  template <class T>
  void write_row(int64_t y, T* row) {
    blend_rows(rows_[y]);
    for (const Tap& tap : columns_) {
      const float* before = &blended_[tap.before * Image::kChannels];
      const float* after = &blended_[tap.after * Image::kChannels];
      const auto value = [&](int c) { return before[c] + tap.weight_of_after * (after[c] - before[c]); };
      if (layout_.channels == 1) {
        *row = convert_element<T>(0.299F * value(0) + 0.587F * value(1) + 0.114F * value(2));  // BT.601
      } else {
        for (int c = 0; c < Image::kChannels; ++c)
          row[c * layout_.channel_stride] = convert_element<T>(value(c));
      }
      row += layout_.pixel_stride;
    }
  }

 private:
  /// The vertical half comes first because it vectorises, whatever the sizes.
  void blend_rows(const Tap& tap) {
    const uint8_t* __restrict above = image_.row(tap.before);
    const uint8_t* __restrict below = image_.row(tap.after);
    float* __restrict blended = blended_.data();
    const float above_weight = (1 - tap.weight_of_after) / 255;
    const float below_weight = tap.weight_of_after / 255;
    const size_t count = blended_.size();
    for (size_t i = 0; i < count; ++i) blended[i] = above_weight * above[i] + below_weight * below[i];
  }

  const Image& image_;
  SampleLayout layout_;
  std::vector<Tap> columns_;
  std::vector<Tap> rows_;
  std::vector<float> blended_;
};

template <class T>
void fill_batch(std::span<const Image> images, T* batch, const SampleLayout& layout, ThreadPool& pool) {
  const int64_t bands = ceil_div(layout.height, kRowsInTask);
  pool.for_each(std::ssize(images) * bands, [&](int64_t task, int /*thread*/) {
    const int64_t sample = task / bands;
    const int64_t top = task % bands * kRowsInTask;
    RowSampler sampler(images[sample], layout);
    for (int64_t y = top; y < std::min(top + kRowsInTask, layout.height); ++y) {
      sampler.write_row(y, batch + layout.offset(sample, 0, y, 0));
    }
  });
}

}  // namespace

void preprocess(std::span<const Image> images, Tensor& batch, AxisOrder order, ThreadPool& pool) {
  const SampleLayout layout(batch.shape(), order);
  KILN_CHECK(images.size() <= batch.shape()[0]);
  KILN_CHECK(layout.channels == 1 || layout.channels == Image::kChannels);
  if (batch.type() == DataType::kFloat16) {
    fill_batch(images, batch.values<Float16>().data(), layout, pool);
  } else {
    fill_batch(images, batch.values<float>().data(), layout, pool);
  }
}

}  // namespace kiln
