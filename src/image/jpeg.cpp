#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// libjpeg's headers need <cstdio> before them, and this order.
#include <jpeglib.h>

#include <jerror.h>

#include "base/error.h"
#include "image/codecs.h"
#include "image/orientation.h"

namespace kiln {
namespace {

constexpr int kQuality = 92;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);
constexpr int kCmykChannels = 4;

/// One of libjpeg's two state structs, with errors that become exceptions.
template <class State>
class Codec {
 public:
  Codec() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = &jump_;
    errors_.error_exit = leave;
    errors_.emit_message = leave_if_pixels_are_lost;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(common()); }

  State* operator->() { return &state_; }

  /// Runs steps(state). An error jumps out of `steps`, so it may own nothing that has a destructor.
  template <class Steps>
  void run(const Steps& steps) {
    if (setjmp(jump_) != 0) throw_last_error();
    steps(&state_);
  }

 private:
  static void leave(j_common_ptr state) { std::longjmp(*static_cast<std::jmp_buf*>(state->client_data), 1); }

  /// For these, libjpeg only warns, and fills the rest of the picture with grey or noise.
  static void leave_if_pixels_are_lost(j_common_ptr state, int /*level*/) {
    switch (state->err->msg_code) {
      case JWRN_JPEG_EOF:
      case JWRN_HIT_MARKER:
      case JWRN_HUFF_BAD_CODE:
      case JWRN_MUST_RESYNC:
      case JWRN_BOGUS_PROGRESSION: leave(state); break;
      default: break;
    }
  }

  [[noreturn]] void throw_last_error() {
    if (errors_.msg_code == JWRN_JPEG_EOF) fail("the JPEG file is cut off");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(common(), message.data());
    fail("cannot {} the JPEG file: {}", state_.is_decompressor ? "read" : "write", message.data());
  }

  j_common_ptr common() { return reinterpret_cast<j_common_ptr>(&state_); }

  State state_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf jump_{};
};

std::string find_exif(jpeg_saved_marker_ptr marker) {
  for (; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifPrefix)) return std::string(data.substr(kExifPrefix.size()));
  }
  return {};
}

/// JPEG files follow Photoshop, which stores 255 for no ink. No colour profile is applied.
void convert_cmyk_row(const std::vector<uint8_t>& cmyk, uint8_t* rgb) {
  for (size_t pixel = 0; pixel < cmyk.size(); pixel += kCmykChannels) {
    for (int c = 0; c < Image::kChannels; ++c) *rgb++ = (cmyk[pixel + c] * cmyk[pixel + 3] + 127) / 255;
  }
}

/// Lets libjpeg write into a string, which grows as needed.
class StringDestination : public jpeg_destination_mgr {
 public:
  StringDestination()
      : jpeg_destination_mgr{.init_destination = [](j_compress_ptr) {},
                             .empty_output_buffer = grow,
                             .term_destination = [](j_compress_ptr) {}} {
    add_space();
  }

  std::string take() {
    bytes_.resize(bytes_.size() - free_in_buffer);
    return std::move(bytes_);
  }

 private:
  void add_space() {
    constexpr size_t kStep = size_t{1} << 16;
    const size_t used = bytes_.size();
    bytes_.resize(used + kStep);
    next_output_byte = reinterpret_cast<JOCTET*>(bytes_.data() + used);
    free_in_buffer = kStep;
  }

  /// No exception may pass through libjpeg.
  static boolean grow(j_compress_ptr state) {
    try {
      static_cast<StringDestination*>(state->dest)->add_space();
      return TRUE;
    } catch (const std::bad_alloc&) {
      return FALSE;
    }
  }

  std::string bytes_;
};

}  // namespace

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xFF\xD8\xFF"); }

Image decode_jpeg(std::string_view bytes) {
  Codec<jpeg_decompress_struct> codec;
  codec.run([&](j_decompress_ptr state) {
    jpeg_create_decompress(state);
    jpeg_mem_src(state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(state, kExifMarker, UINT16_MAX);
    jpeg_read_header(state, TRUE);
  });
  const std::string exif = find_exif(codec->marker_list);
  Image image(codec->image_width, codec->image_height);

  const bool is_cmyk = codec->out_color_space == JCS_CMYK;
  std::vector<uint8_t> cmyk_row(is_cmyk ? image.width() * kCmykChannels : 0);
  codec.run([&](j_decompress_ptr state) {
    if (!is_cmyk) state->out_color_space = JCS_RGB;
    jpeg_start_decompress(state);
    for (int y = 0; y < image.height(); ++y) {
      JSAMPROW row = is_cmyk ? cmyk_row.data() : image.row(y);
      jpeg_read_scanlines(state, &row, 1);
      convert_cmyk_row(cmyk_row, image.row(y));
    }
    jpeg_finish_decompress(state);
  });
  return turn_upright(image, exif);
}

std::string encode_jpeg(const Image& image) {
  StringDestination destination;
  Codec<jpeg_compress_struct> codec;
  codec.run([&](j_compress_ptr state) {
    jpeg_create_compress(state);
    state->dest = &destination;
    state->image_width = image.width();
    state->image_height = image.height();
    state->input_components = Image::kChannels;
    state->in_color_space = JCS_RGB;
    jpeg_set_defaults(state);
    jpeg_set_quality(state, kQuality, TRUE);
    // Colour at full resolution keeps thin lines and small letters sharp.
    state->comp_info[0].h_samp_factor = state->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(state, TRUE);
    for (int y = 0; y < image.height(); ++y) {
      auto* row = const_cast<JSAMPROW>(image.row(y));
      if (jpeg_write_scanlines(state, &row, 1) != 1) ERREXIT1(state, JERR_OUT_OF_MEMORY, 0);
    }
    jpeg_finish_compress(state);
  });
  return destination.take();
}

}  // namespace kiln
