#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "kiln/error.h"

namespace kiln {

/// A picture in host memory: rows from the top, and a byte each of red, green and blue for a pixel.
/// Copies share the pixels.
class KILN_API Image {
 public:
  static constexpr int kChannels = 3;

  /// No picture; converts to false.
  Image() = default;
  /// Allocates a black picture.
  Image(int width, int height);
  /// Uses rows that start `stride` bytes apart, and stay valid while `pixels` is held.
  Image(int width, int height, size_t stride, std::shared_ptr<void> pixels);

  explicit operator bool() const { return pixels_ != nullptr; }
  int width() const { return width_; }
  int height() const { return height_; }
  size_t stride() const { return stride_; }

  uint8_t* row(int y) { return static_cast<uint8_t*>(pixels_.get()) + y * stride_; }
  const uint8_t* row(int y) const { return static_cast<const uint8_t*>(pixels_.get()) + y * stride_; }

 private:
  int width_ = 0;
  int height_ = 0;
  size_t stride_ = 0;
  std::shared_ptr<void> pixels_;
};

/// Reads a JPEG or PNG file, whatever its name, and turns it upright as its EXIF orientation asks.
/// Other colour models become RGB; alpha is dropped.
KILN_API Image load_image(const std::filesystem::path& path);

/// Writes a JPEG or PNG file, as the path's extension says, whole or not at all.
KILN_API void save_image(const std::filesystem::path& path, const Image& image);

/// Whether the path ends in .jpg, .jpeg or .png, in any case.
KILN_API bool has_image_extension(const std::filesystem::path& path);

/// The pictures directly inside a folder, by their extensions and sorted by name, or else the one file that
/// `path` names. Fails if there are none.
KILN_API std::vector<std::filesystem::path> list_images(const std::filesystem::path& path);

}  // namespace kiln
