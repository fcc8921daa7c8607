#include "kiln/image.h"

#include <cstring>
#include <set>

#include "base/file.h"
#include "image/codecs.h"
#include "image/draw.h"
#include "image/font.h"
#include "image/orientation.h"
#include "image/preprocess.h"
#include "support/support.h"

namespace kiln {
namespace {

using namespace std::string_literals;
using test::fails_with;
using test::floats;
using test::is_close;
using Rows = std::vector<std::vector<int>>;

constexpr Colour kWhite = {255, 255, 255};

Image grey_image(const Rows& rows) {
  Image image(rows[0].size(), rows.size());
  for (int y = 0; y < image.height(); ++y) {
    for (int x = 0; x < image.width(); ++x) std::memset(image.row(y) + 3 * x, rows[y][x], 3);
  }
  return image;
}

Rows reds_of(const Image& image) {
  Rows rows(image.height());
  for (int y = 0; y < image.height(); ++y) {
    for (int x = 0; x < image.width(); ++x) rows[y].push_back(image.row(y)[3 * x]);
  }
  return rows;
}

/// Smooth, with a different slope in each channel, and rows that are padded.
Image gradient(int width, int height) {
  const size_t stride = 3 * width + 5;
  Image image(width, height, stride, allocate_aligned(stride * height));
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const Colour colour = {static_cast<uint8_t>(255 * x / width), static_cast<uint8_t>(255 * y / height),
                             77};
      std::ranges::copy(colour, image.row(y) + 3 * x);
    }
  }
  return image;
}

int largest_difference(const Image& a, const Image& b) {
  if (a.width() != b.width() || a.height() != b.height()) return 256;
  int largest = 0;
  for (int y = 0; y < a.height(); ++y) {
    for (int i = 0; i < 3 * a.width(); ++i) largest = std::max(largest, std::abs(a.row(y)[i] - b.row(y)[i]));
  }
  return largest;
}

TEST(Image, RefusesImpossibleSizes) {
  EXPECT_TRUE(fails_with([] { Image(0, 4); }, "0x4", Fault::kCaller));
  EXPECT_TRUE(fails_with([] { Image(60000, 60000); }, "60000x60000"));
  EXPECT_TRUE(fails_with([] { Image(4, 4, 11, allocate_aligned(64)); }, "stride is 11", Fault::kCaller));
  EXPECT_TRUE(fails_with([] { Image(4, 4, 12, nullptr); }, "null", Fault::kCaller));
}

TEST(ImageFiles, PngKeepsEveryPixelAndJpegNearly) {
  const test::TemporaryFolder folder;
  const Image image = gradient(1501, 1003);  // As a JPEG, more than the encoder's first buffer.
  save_image(folder / "a.PNG", image);
  save_image(folder / "a.jpeg", image);
  EXPECT_TRUE(is_png(read_file(folder / "a.PNG").bytes));
  EXPECT_GT(std::filesystem::file_size(folder / "a.jpeg"), 1 << 16);
  EXPECT_EQ(largest_difference(load_image(folder / "a.PNG"), image), 0);
  EXPECT_LE(largest_difference(load_image(folder / "a.jpeg"), image), 6);
}

TEST(ImageFiles, ContentsDecideTheFormat) {
  const test::TemporaryFolder folder;
  const Image image = gradient(9, 7);
  EXPECT_EQ(largest_difference(load_image(folder.write("a.jpg", encode_png(image))), image), 0);
  EXPECT_TRUE(
      fails_with([&] { load_image(folder.write("b.png", "GIF89a")); }, "b.png: is not a JPEG or PNG"));
  EXPECT_TRUE(fails_with([&] { save_image(folder / "c.bmp", image); }, "must end in", Fault::kCaller));
}

TEST(ImageFiles, EveryCutIsRefused) {
  const std::string png = encode_png(gradient(20, 20));
  for (size_t size = 8; size < png.size(); ++size) {
    EXPECT_TRUE(fails_with([&] { decode_png(png.substr(0, size)); }, "cut off")) << size;
  }
  const std::string jpeg = encode_jpeg(gradient(20, 20));
  for (size_t size = 3; size < jpeg.size(); ++size) {
    EXPECT_TRUE(fails_with([&] { decode_jpeg(jpeg.substr(0, size)); }, "cut off")) << size;
  }
}

TEST(ImageFiles, MissingPixelsAreRefused) {
  std::string jpeg = encode_jpeg(gradient(200, 200));
  jpeg.erase(jpeg.size() - 500, 498);  // It keeps its end marker.
  EXPECT_TRUE(fails_with([&] { decode_jpeg(jpeg); }, "cannot read the JPEG"));
  std::string png = encode_png(gradient(200, 200));
  png[png.size() / 2] ^= 1;
  EXPECT_TRUE(fails_with([&] { decode_png(png); }, "cannot read the PNG"));
}

TEST(ImageFiles, ListsAFoldersPicturesByName) {
  const test::TemporaryFolder folder;
  EXPECT_TRUE(fails_with([&] { list_images(folder.path()); }, "has no .jpg"));
  EXPECT_TRUE(fails_with([&] { list_images(folder / "absent"); }, "absent: cannot open"));
  for (const char* name : {"b.JPG", "a.png", "c.jpeg", "notes.txt", "._b.JPG"}) folder.write(name, "x");
  std::filesystem::create_directory(folder / "inner.png");

  const test::CapturedLog log;
  EXPECT_EQ(list_images(folder.path()), (std::vector{folder / "a.png", folder / "b.JPG", folder / "c.jpeg"}));
  EXPECT_TRUE(log.contains("skipping 2 of 5"));
  EXPECT_EQ(list_images(folder / "notes.txt"), std::vector{folder / "notes.txt"});
}

std::string big_endian_exif(char orientation) {
  return "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation;
}

std::string little_endian_exif(char orientation) {
  return "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + '\0';
}

TEST(Orientation, FollowsTheTiffSpecification) {
  // What the stored first row and first column are in the scene.
  const std::vector<Rows> upright = {
      {{1, 2, 3}, {4, 5, 6}},    // top, left
      {{3, 2, 1}, {6, 5, 4}},    // top, right
      {{6, 5, 4}, {3, 2, 1}},    // bottom, right
      {{4, 5, 6}, {1, 2, 3}},    // bottom, left
      {{1, 4}, {2, 5}, {3, 6}},  // left, top
      {{4, 1}, {5, 2}, {6, 3}},  // right, top
      {{6, 3}, {5, 2}, {4, 1}},  // right, bottom
      {{3, 6}, {2, 5}, {1, 4}},  // left, bottom
  };
  const Image stored = grey_image(upright[0]);
  for (char value = 1; value <= 8; ++value) {
    EXPECT_EQ(reds_of(turn_upright(stored, big_endian_exif(value))), upright[value - 1]);
    EXPECT_EQ(reds_of(turn_upright(stored, little_endian_exif(value))), upright[value - 1]);
  }
}

TEST(Orientation, DamagedDataMeansUpright) {
  const Rows rows = {{1, 2, 3}, {4, 5, 6}};
  EXPECT_EQ(reds_of(turn_upright(grey_image(rows), big_endian_exif(9))), rows);
  const std::string exif = big_endian_exif(6);
  for (size_t size = 0; size < exif.size(); ++size) {
    EXPECT_EQ(reds_of(turn_upright(grey_image(rows), exif.substr(0, size))), rows);
  }
}

/// On the pixels' own scale, 0 to 255.
Tensor preprocessed(const std::vector<Image>& images, const Shape& shape, AxisOrder order = AxisOrder::kNchw,
                    DataType type = DataType::kFloat32) {
  ThreadPool pool(2);
  Tensor batch(type, shape);
  preprocess(images, batch, order, pool);
  batch = batch.converted(DataType::kFloat32);
  for (float& value : batch.values<float>()) value *= 255;
  return batch;
}

TEST(Preprocess, InterpolatesBetweenPixelCentres) {
  // Doubling samples at -0.25, 0.25, 0.75 and 1.25; halving, at 0.5 and 2.5.
  EXPECT_TRUE(is_close(
      preprocessed({grey_image({{0, 40}, {80, 200}})}, {1, 1, 4, 4}),
      floats({1, 1, 4, 4}, {0, 10, 30, 40, 20, 35, 65, 80, 60, 85, 135, 160, 80, 110, 170, 200}), 1e-6));
  EXPECT_TRUE(is_close(preprocessed({grey_image({{0, 10, 100, 200}})}, {1, 1, 1, 2}),
                       floats({1, 1, 1, 2}, {5, 150}), 1e-6));
}

TEST(Preprocess, WritesEachLayoutAndType) {
  std::vector<Image> images;
  for (int i = 0; i < 2; ++i) {
    images.emplace_back(2, 1);
    for (int byte = 0; byte < 6; ++byte) images[i].row(0)[byte] = 100 * i + 10 * byte;
  }
  for (const DataType type : {DataType::kFloat32, DataType::kFloat16}) {
    const double tolerance = type == DataType::kFloat16 ? 0x1p-11 : 1e-6;
    EXPECT_TRUE(is_close(preprocessed(images, {2, 3, 1, 2}, AxisOrder::kNchw, type),
                         floats({2, 3, 1, 2}, {0, 30, 10, 40, 20, 50, 100, 130, 110, 140, 120, 150}),
                         tolerance));
    EXPECT_TRUE(is_close(preprocessed(images, {2, 1, 2, 3}, AxisOrder::kNhwc, type),
                         floats({2, 1, 2, 3}, {0, 10, 20, 30, 40, 50, 100, 110, 120, 130, 140, 150}),
                         tolerance));
  }
}

TEST(Preprocess, OneChannelIsLuma) {
  Image primaries(3, 1);
  for (int c = 0; c < 3; ++c) primaries.row(0)[4 * c] = 100;
  EXPECT_TRUE(
      is_close(preprocessed({primaries}, {1, 1, 1, 3}), floats({1, 1, 1, 3}, {29.9, 58.7, 11.4}), 1e-6));
}

TEST(Preprocess, SameSizeKeepsEveryPixel) {
  const Image image = gradient(37, 70);
  std::vector<float> pixels;
  for (int y = 0; y < 70; ++y) pixels.insert(pixels.end(), image.row(y), image.row(y) + 3 * 37);
  EXPECT_TRUE(is_close(preprocessed({image}, {1, 70, 37, 3}, AxisOrder::kNhwc),
                       floats({1, 70, 37, 3}, pixels), 1e-6));
}

TEST(Draw, OutlineStaysInsideItsAreaAndThePicture) {
  Image image(5, 4);
  outline_rectangle(canvas_of(image), {1, -3, 4, 6}, 1, {{9, 9, 9}});
  EXPECT_EQ(reds_of(image), (Rows{{0, 9, 0, 0, 9}, {0, 9, 0, 0, 9}, {0, 9, 9, 9, 9}, {0, 0, 0, 0, 0}}));
}

TEST(Draw, StraightStrokesAreSharp) {
  Image image(4, 3);
  const Stencil letter = draw_text("L", 1);
  paint_stencil(canvas_of(image), -3, -7, letter, kWhite);  // Only its foot is in the picture.
  paint_stencil(canvas_of(image), 1, -7, letter, kWhite);
  EXPECT_EQ(reds_of(image), (Rows{{0, 0, 0, 255}, {0, 0, 0, 255}, {255, 255, 255, 255}}));
}

TEST(Font, EachCharacterLooksDifferentAndFitsItsWidth) {
  constexpr int kMargin = 4;
  std::set<Rows> looks;
  for (char character = ' '; has_glyph(character); ++character) {
    const Stencil letter = draw_text(std::string(1, character), 2);
    Image image(24, letter.height);
    paint_stencil(canvas_of(image), -kMargin, 0, letter, kWhite);
    EXPECT_TRUE(looks.insert(reds_of(image)).second) << character;
    fill_rectangle(canvas_of(image), {0, 0, letter.width - 2 * kMargin, image.height()}, {});
    EXPECT_EQ(largest_difference(image, Image(image.width(), image.height())), 0) << character;
  }
  EXPECT_EQ(looks.size(), 95);
}

}  // namespace
}  // namespace kiln
