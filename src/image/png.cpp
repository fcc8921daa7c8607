#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "image/codecs.h"
#include "image/orientation.h"

namespace kiln {
namespace {

/// libpng's state for reading bytes in memory, with errors that become exceptions.
class Reader {
 public:
  explicit Reader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, leave, ignore_warning)),
        info_(png_create_info_struct(png_)) {
    png_set_read_fn(png_, this, read);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  /// Runs steps(png, info). An error jumps out of `steps`, so it may own nothing that has a destructor.
  template <class Steps>
  void run(const Steps& steps) {
    if (info_ == nullptr) fail(Fault::kSystem, "cannot start libpng");
    if (setjmp(png_jmpbuf(png_)) != 0) throw_last_error();
    steps(png_, info_);
  }

 private:
  static void read(png_structp png, png_bytep destination, size_t count) {
    auto* self = static_cast<Reader*>(png_get_io_ptr(png));
    self->is_cut_off_ = count > self->rest_.size();
    if (self->is_cut_off_) png_longjmp(png, 1);
    std::memcpy(destination, self->rest_.data(), count);
    self->rest_.remove_prefix(count);
  }

  static void leave(png_structp png, png_const_charp message) {
    auto* self = static_cast<Reader*>(png_get_error_ptr(png));
    std::snprintf(self->message_.data(), self->message_.size(), "%s", message);
    png_longjmp(png, 1);
  }

  /// Warnings are about chunks that we don't use, such as colour profiles.
  static void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  [[noreturn]] void throw_last_error() const {
    if (is_cut_off_) fail("the PNG file is cut off");
    fail("cannot read the PNG file: {}", message_.data());
  }

  std::string_view rest_;
  bool is_cut_off_ = false;
  std::array<char, 256> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG\r\n\x1A\n"); }

Image decode_png(std::string_view bytes) {
  Reader reader(bytes);
  int width = 0;
  int height = 0;
  reader.run([&](png_structp png, png_infop info) {
    png_read_info(png, info);
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_strip_alpha(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
    width = png_get_image_width(png, info);
    height = png_get_image_height(png, info);
    KILN_CHECK(png_get_rowbytes(png, info) == width * Image::kChannels);
  });

  Image image(width, height);
  std::vector<png_bytep> rows(height);
  for (int y = 0; y < height; ++y) rows[y] = image.row(y);
  png_bytep exif = nullptr;
  png_uint_32 exif_size = 0;
  reader.run([&](png_structp png, png_infop info) {
    png_read_image(png, rows.data());
    png_read_end(png, info);
    png_get_eXIf_1(png, info, &exif_size, &exif);
  });
  return turn_upright(image, {reinterpret_cast<const char*>(exif), exif_size});
}

std::string encode_png(const Image& image) {
  png_image png = {.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.width()),
                   .height = static_cast<png_uint_32>(image.height()),
                   .format = PNG_FORMAT_RGB,
                   .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.row(0), image.stride(), nullptr) == 0) {
    fail("cannot write the PNG file: {}", std::string_view(png.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace kiln
