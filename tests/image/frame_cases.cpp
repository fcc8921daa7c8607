#include "image/frame_cases.h"

#include <sys/mman.h>
#include <unistd.h>

#include <numbers>

namespace kiln::test {
namespace {

using Pixel = std::array<double, 3>;

int pick(std::mt19937& random, int lowest, int highest) { return lowest + random() % (highest - lowest + 1); }

bool is_yuv(PixelFormat format) { return format == PixelFormat::kNv12 || format == PixelFormat::kI420; }

int bytes_in_pixel(PixelFormat format) {
  if (format == PixelFormat::kRgb || format == PixelFormat::kBgr) return 3;
  return format == PixelFormat::kRgba || format == PixelFormat::kBgrx ? 4 : 1;
}

/// Y, U or V, or else R, G or B. The position is among that component's own samples.
double component_at(const Frame& frame, int component, int x, int y) {
  const auto byte = [&](int plane, int index) {
    return frame.planes[plane].data[y * frame.planes[plane].stride + index];
  };
  switch (frame.format) {
    case PixelFormat::kNv12: return component == 0 ? byte(0, x) : byte(1, 2 * x + component - 1);
    case PixelFormat::kI420: return byte(component, x);
    case PixelFormat::kGray8: return byte(0, x);
    case PixelFormat::kBgr:
    case PixelFormat::kBgrx: return byte(0, x * bytes_in_pixel(frame.format) + 2 - component);
    default: return byte(0, x * bytes_in_pixel(frame.format) + component);
  }
}

/// Of the source pixel from `pixel` to `pixel + 1`.
double filter_weight(const PictureTransform& transform, int pixel, double centre, double step) {
  const double wide = std::max(step, 1.0);
  const double distance = std::abs(pixel + 0.5 - centre);
  const double x = transform.resizing == Resizing::kCrop ? distance / wide : distance;
  switch (transform.filter) {
    case Filter::kNearest: return pixel <= centre && centre < pixel + 1 ? 1 : 0;
    case Filter::kBilinear: return std::max(1 - x, 0.0);
    case Filter::kCubic:
      if (x >= 2) return 0;
      return (x < 1 ? 3 * x * x * x - 5 * x * x + 2 : -x * x * x + 5 * x * x - 8 * x + 4) / 2;
    case Filter::kSupersample:
      return std::max(
          std::min<double>(pixel + 1, centre + wide / 2) - std::max<double>(pixel, centre - wide / 2), 0.0);
    case Filter::kLanczos: break;
  }
  const double angle = std::numbers::pi * distance / wide;
  if (distance >= 3 * wide) return 0;
  return angle == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

using Weights = std::vector<std::pair<int, double>>;

/// For each position along an axis of the input; none where that is padding.
std::vector<Weights> axis_weights(const PictureTransform& transform, int start, int size, int subsampling,
                                  const PlacedSide& side, int64_t input_size) {
  std::vector<Weights> all(input_size);
  for (int64_t i = std::max<int64_t>(side.start, 0); i < std::min(input_size, side.start + side.size); ++i) {
    const double centre = (start + (2.0 * (i - side.start) + 1) * size / (2 * side.size)) / subsampling;
    for (int pixel = start / subsampling; pixel * subsampling < start + size; ++pixel) {
      const double weight = filter_weight(transform, pixel, centre, 1.0 * size / side.size / subsampling);
      if (weight != 0) all[i].emplace_back(pixel, weight);
    }
  }
  return all;
}

double weighted_mean(const Frame& frame, int component, const Weights& columns, const Weights& rows) {
  double sum = 0;
  double total = 0;
  for (const auto& [y, down] : rows) {
    for (const auto& [x, across] : columns) {
      sum += down * across * component_at(frame, component, x, y);
      total += down * across;
    }
  }
  return sum / total;
}

/// ITU-R's equations, solved for red, green and blue.
Pixel to_rgb(const Frame& frame, const Pixel& yuv) {
  const double kr = std::array{0.299, 0.2126, 0.2627}[static_cast<int>(frame.matrix)];
  const double kb = std::array{0.114, 0.0722, 0.0593}[static_cast<int>(frame.matrix)];
  const double y = frame.is_full_range ? yuv[0] / 255 : (yuv[0] - 16) / 219;
  const double range = frame.is_full_range ? 255 : 224;
  const double red = y + 2 * (1 - kr) * (yuv[2] - 128) / range;
  const double blue = y + 2 * (1 - kb) * (yuv[1] - 128) / range;
  return {255 * red, 255 * (y - kr * red - kb * blue) / (1 - kr - kb), 255 * blue};
}

/// By row and column of the input: red, green and blue.
std::vector<Pixel> resized(const PictureSource& source, const SampleLayout& input) {
  const auto& [frame, crop, transform] = source;
  const PlacedPicture placed = place_picture(crop.width, crop.height, input, *transform);
  std::vector<Pixel> pixels(input.height * input.width);
  for (int c = 0; c < 3; ++c) {
    const int subsampling = is_yuv(frame.format) && c > 0 ? 2 : 1;
    const auto columns =
        axis_weights(*transform, crop.x, crop.width, subsampling, placed.across, input.width);
    const auto rows = axis_weights(*transform, crop.y, crop.height, subsampling, placed.down, input.height);
    for (size_t i = 0; i < pixels.size(); ++i) {
      const Weights& column = columns[i % input.width];
      const Weights& row = rows[i / input.width];
      const bool is_padding = column.empty() || row.empty();
      pixels[i][c] = is_padding ? 255.0 * transform->padding : weighted_mean(frame, c, column, row);
      if (c == 2 && !is_padding && is_yuv(frame.format)) pixels[i] = to_rgb(frame, pixels[i]);
    }
  }
  return pixels;
}

}  // namespace

NoiseFrame::NoiseFrame(PixelFormat pixel_format, int frame_width, int frame_height, std::mt19937& random)
    : Frame{pixel_format, frame_width, frame_height} {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto add_plane = [&](int64_t row_bytes, int64_t rows) {
    const int64_t stride = row_bytes + pick(random, 0, 9);
    const int64_t bytes = (rows - 1) * stride + row_bytes;
    const int64_t size = round_up(bytes, page) + page;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    KILN_CHECK(start != MAP_FAILED);
    uint8_t* end = static_cast<uint8_t*>(start) + size - page;
    mprotect(end, page, PROT_NONE);
    std::generate(end - bytes, end, std::ref(random));
    planes[memory_.size()] = {end - bytes, stride};
    memory_.emplace_back(start, [size](void* memory) { munmap(memory, size); });
  };
  add_plane(width * bytes_in_pixel(format), height);
  if (format == PixelFormat::kNv12) add_plane(round_up(width, 2), ceil_div(height, 2));
  for (int i = 0; i < 2 && format == PixelFormat::kI420; ++i)
    add_plane(ceil_div(width, 2), ceil_div(height, 2));
}

NoiseFrame random_frame(PixelFormat format, int largest, std::mt19937& random) {
  const auto side = [&] { return pick(random, 1, pick(random, 0, 3) == 0 ? 8 : largest); };
  const int width = side();
  const int height = side();
  NoiseFrame frame(format, width, height, random);
  frame.matrix = static_cast<ColorMatrix>(pick(random, 0, 2));
  frame.is_full_range = pick(random, 0, 1) == 1;
  return frame;
}

Rectangle random_crop(const Frame& frame, std::mt19937& random) {
  if (pick(random, 0, 1) == 0) return {0, 0, frame.width, frame.height};
  const int x = pick(random, 0, frame.width - 1);
  const int y = pick(random, 0, frame.height - 1);
  return {x, y, pick(random, 1, frame.width - x), pick(random, 1, frame.height - y)};
}

PictureTransform random_transform(const SampleLayout& input, std::mt19937& random) {
  PictureTransform transform = {.channels = static_cast<Channels>(pick(random, 0, 2)),
                                .resizing = static_cast<Resizing>(pick(random, 0, 4)),
                                .padding = pick(random, 0, 255) / 255.0F,
                                .crop_fraction = pick(random, 5, 10) / 10.0,
                                .filter = static_cast<Filter>(pick(random, 0, 4))};
  for (float& gain : transform.gain) gain = pick(random, 100, 300);
  for (float& offset : transform.offset) offset = pick(random, -20, 20);
  if (pick(random, 0, 3) == 0) {
    transform.mean = Tensor(DataType::kFloat32, {input.channels, input.height, input.width});
    for (float& mean : transform.mean.values<float>()) mean = pick(random, 0, 40);
  }
  return transform;
}

::testing::AssertionResult shows(const Tensor& batch, AxisOrder order, int64_t sample,
                                 const PictureSource& source) {
  // Some tens of roundings, of sums below 512.
  constexpr double kFloatError = 64 * 512 * 0x1p-24;
  const SampleLayout input(batch.shape(), order);
  const PictureTransform& transform = *source.transform;
  const std::vector<Pixel> pixels = resized(source, input);
  const std::vector<float> actual = to_vector<float>(batch);
  for (int64_t c = 0; c < input.channels; ++c) {
    for (size_t i = 0; i < pixels.size(); ++i) {
      const auto [red, green, blue] = pixels[i];
      double value = pixels[i][transform.channels == Channels::kBgr ? 2 - c : c];
      if (input.channels == 1 || transform.channels == Channels::kGrey)
        value = 0.299 * red + 0.587 * green + 0.114 * blue;
      value = std::clamp(value, 0.0, 255.0);
      if (transform.mean) value -= transform.mean.values<float>()[c * pixels.size() + i];
      value = transform.gain[c] * value / 255 + transform.offset[c];
      double tolerance = kFloatError * transform.gain[c] / 255;
      if (batch.type() == DataType::kFloat16) tolerance += std::abs(value) * 0x1p-11;
      if (batch.type() == DataType::kUint8) {
        value = std::clamp(value, 0.0, 255.0);
        tolerance += 0.5;
      }
      const float found = actual[input.offset(sample, c, 0, i)];
      if (std::abs(found - value) <= tolerance) continue;
      const auto& [frame, crop, unused] = source;
      return ::testing::AssertionFailure() << fmt::format(
                 "channel {} at ({}, {}) of {} {} is {}, not {}; format {}, {}x{}, crop {}x{} at ({}, {}), "
                 "resizing {}, filter {}",
                 c, i % input.width, i / input.width, to_string(batch.type()), to_string(batch.shape()),
                 found, value, static_cast<int>(frame.format), frame.width, frame.height, crop.width,
                 crop.height, crop.x, crop.y, static_cast<int>(transform.resizing),
                 static_cast<int>(transform.filter));
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace kiln::test
