#include "image/preprocess.h"

#include "base/tensor.h"

namespace kiln {
namespace {

constexpr int64_t kRowsInTask = 32;

/// Red, green and blue, from 0 to 1.
using Pixel = std::array<float, Image::kChannels>;

/// The positions along an axis of the input that the picture covers.
struct Covered {
  Covered(const PlacedSide& side, int64_t input_size)
      : first(std::max<int64_t>(side.start, 0)), end(std::min(side.start + side.size, input_size)) {}

  int64_t first;
  int64_t end;
};

/// Reads the two nearest pixels along each axis.
class SharpSampler {
 public:
  struct Tap {
    int before;
    int after;
    float weight_of_after;
  };

  /// `step` source pixels make one of the result.
  static Tap tap_at(double centre, double /*step*/, int source_size) {
    const double position = std::clamp(centre - 0.5, 0.0, source_size - 1.0);
    const int before = static_cast<int>(position);
    return {before, std::min(before + 1, source_size - 1), static_cast<float>(position - before)};
  }

  explicit SharpSampler(const Image& image)
      : image_(image), blended_(static_cast<size_t>(image.width()) * Image::kChannels) {}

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

  Pixel blend_columns(const Tap& tap) const {
    const float* before = &blended_[tap.before * Image::kChannels];
    const float* after = &blended_[tap.after * Image::kChannels];
    const auto value = [&](int c) { return before[c] + tap.weight_of_after * (after[c] - before[c]); };
    return {value(0), value(1), value(2)};
  }

 private:
  const Image& image_;
  std::vector<float> blended_;
};

/// Weighs pixels by a triangle that widens as the picture shrinks, so that every one counts.
class SmoothSampler {
 public:
  struct Tap {
    int first;
    std::vector<float> weights;
  };

  static Tap tap_at(double centre, double step, int source_size) {
    const double reach = std::max(step, 1.0);
    Tap tap = {static_cast<int>(std::max(centre - reach + 0.5, 0.0))};
    const int end = static_cast<int>(std::min<double>(centre + reach + 0.5, source_size));
    float sum = 0;
    for (int i = tap.first; i < end; ++i)
      sum += tap.weights.emplace_back(std::max(1 - std::abs(i + 0.5 - centre) / reach, 0.0));
    for (float& weight : tap.weights) weight /= sum;
    return tap;
  }

  explicit SmoothSampler(const Image& image)
      : image_(image), blended_(static_cast<size_t>(image.width()) * Image::kChannels) {}

  void blend_rows(const Tap& tap) {
    std::ranges::fill(blended_, 0);
    float* __restrict blended = blended_.data();
    const size_t count = blended_.size();
    for (int y = 0; y < std::ssize(tap.weights); ++y) {
      const uint8_t* __restrict row = image_.row(tap.first + y);
      const float weight = tap.weights[y] / 255;
      for (size_t i = 0; i < count; ++i) blended[i] += weight * row[i];
    }
  }

  Pixel blend_columns(const Tap& tap) const {
    Pixel pixel = {};
    const float* source = &blended_[tap.first * Image::kChannels];
    for (const float weight : tap.weights) {
      for (float& value : pixel) value += weight * *source++;
    }
    return pixel;
  }

 private:
  const Image& image_;
  std::vector<float> blended_;
};

template <class T>
T stored_as(float value) {
  if constexpr (std::is_same_v<T, uint8_t>) value = std::clamp(value + 0.5F, 0.0F, 255.0F);
  return convert_element<T>(value);
}

/// Makes the rows of one sample.
template <class Sampler>
class RowWriter {
 public:
  RowWriter(const Image& image, const SampleLayout& layout, const PictureTransform& transform)
      : layout_(layout),
        transform_(transform),
        placed_(place_picture(image, layout, transform)),
        rows_(placed_.down, layout.height),
        columns_(placed_.across, layout.width),
        source_height_(image.height()),
        sampler_(image) {
    for (int64_t x = columns_.first; x < columns_.end; ++x)
      column_taps_.push_back(tap_at(x, placed_.across, image.width()));
  }

  template <class T>
  void write_row(int64_t y, T* row) {
    const Pixel padding = {transform_.padding, transform_.padding, transform_.padding};
    int64_t x = 0;
    if (y >= rows_.first && y < rows_.end) {
      sampler_.blend_rows(tap_at(y, placed_.down, source_height_));
      for (; x < columns_.first; ++x) write(padding, row, x);
      for (const auto& tap : column_taps_) write(sampler_.blend_columns(tap), row, x++);
    }
    for (; x < layout_.width; ++x) write(padding, row, x);
  }

 private:
  static typename Sampler::Tap tap_at(int64_t position, const PlacedSide& side, int source_size) {
    const double step = static_cast<double>(source_size) / side.size;
    return Sampler::tap_at((position - side.start + 0.5) * step, step, source_size);
  }

  template <class T>
  void write(Pixel pixel, T* row, int64_t x) const {
    if (layout_.channels == 1 || transform_.channels == Channels::kGrey) {
      pixel.fill(0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2]);  // BT.601
    } else if (transform_.channels == Channels::kBgr) {
      std::swap(pixel[0], pixel[2]);
    }
    T* element = row + x * layout_.pixel_stride;
    for (int c = 0; c < Image::kChannels && c < layout_.channels; ++c)
      element[c * layout_.channel_stride] =
          stored_as<T>(transform_.gain[c] * pixel[c] + transform_.offset[c]);
  }

  SampleLayout layout_;
  PictureTransform transform_;
  PlacedPicture placed_;
  Covered rows_;
  Covered columns_;
  int source_height_;
  Sampler sampler_;
  std::vector<typename Sampler::Tap> column_taps_;
};

template <class Sampler, class T>
void fill_batch(std::span<const Image> images, T* batch, const SampleLayout& layout,
                const PictureTransform& transform, ThreadPool& pool) {
  const int64_t bands = ceil_div(layout.height, kRowsInTask);
  pool.for_each(std::ssize(images) * bands, [&](int64_t task, int /*thread*/) {
    const int64_t sample = task / bands;
    const int64_t top = task % bands * kRowsInTask;
    RowWriter<Sampler> writer(images[sample], layout, transform);
    for (int64_t y = top; y < std::min(top + kRowsInTask, layout.height); ++y) {
      writer.write_row(y, batch + layout.offset(sample, 0, y, 0));
    }
  });
}

/// As Ultralytics rounds: sizes to the nearest, and an odd pixel of padding to the end.
PlacedPicture letterboxed(const Image& image, const SampleLayout& input) {
  const double ratio = std::min(static_cast<double>(input.width) / image.width(),
                                static_cast<double>(input.height) / image.height());
  const auto side = [&](int source_size, int64_t input_size) {
    const int64_t size = std::clamp<int64_t>(std::llrint(source_size * ratio), 1, input_size);
    return PlacedSide{(input_size - size) / 2, size};
  };
  return {side(image.width(), input.width), side(image.height(), input.height)};
}

/// As torchvision rounds: sizes down, and the margin to the nearest.
PlacedPicture cropped(const Image& image, const SampleLayout& input, double fraction) {
  constexpr double kSlack = 1e-6;  // So that 224 / (224 / 232.0) is not 231.
  int64_t width = static_cast<int64_t>(input.width / fraction + kSlack);
  int64_t height = static_cast<int64_t>(input.height / fraction + kSlack);
  if (width * image.height() > height * image.width()) {
    height = width * image.height() / image.width();
  } else {
    width = height * image.width() / image.height();
  }
  return {{-std::llrint((width - input.width) / 2.0), width},
          {-std::llrint((height - input.height) / 2.0), height}};
}

}  // namespace

PlacedPicture place_picture(const Image& image, const SampleLayout& input,
                            const PictureTransform& transform) {
  if (transform.resizing == Resizing::kLetterbox) return letterboxed(image, input);
  if (transform.resizing == Resizing::kCrop) return cropped(image, input, transform.crop_fraction);
  return {{0, input.width}, {0, input.height}};
}

void preprocess(std::span<const Image> images, Tensor& batch, AxisOrder order, ThreadPool& pool,
                const PictureTransform& transform) {
  const SampleLayout layout(batch.shape(), order);
  KILN_CHECK(images.size() <= batch.shape()[0]);
  KILN_CHECK(layout.channels == 1 || layout.channels == Image::kChannels);
  const auto fill = [&](auto* elements) {
    if (transform.resizing == Resizing::kCrop) {
      fill_batch<SmoothSampler>(images, elements, layout, transform, pool);
    } else {
      fill_batch<SharpSampler>(images, elements, layout, transform, pool);
    }
  };
  if (batch.type() == DataType::kFloat16) {
    fill(batch.values<Float16>().data());
  } else if (batch.type() == DataType::kUint8) {
    fill(batch.values<uint8_t>().data());
  } else {
    fill(batch.values<float>().data());
  }
}

}  // namespace kiln
