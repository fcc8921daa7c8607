// What the host tells the kernels that come before and after an engine. Both sides compile this file, so it
// includes nothing. All pointers are the device's.
#pragma once

namespace kiln::cuda {

/// In the order of DataType.
enum class Element { kFloat32, kFloat16, kInt64, kInt32, kInt8, kUint8, kBool };

struct alignas(8) TapSpan {
  int first;
  int count;
};

/// As the host's Taps.
struct TapTable {
  const TapSpan* spans;
  const float* weights;
  int pitch;
};

struct PlaneSource {
  /// Where row 0 and column 0 of the tables are, or would be.
  const unsigned char* origin;
  long long stride;
  int pixel_bytes;
  TapTable columns;
  TapTable rows;
};

/// As the host's ChannelFormula.
struct Formula {
  float weights[3];
  float bias;
  float gain;
  float offset;
};

/// How the components of a pixel are divided among planes.
enum class Planes { kOne, kThreeInOne, kOneAndTwo, kThree };

struct PictureJob {
  Planes planes;
  PlaneSource sources[3];
  /// The part of the input that shows the picture.
  int left;
  int top;
  int width;
  int height;
  Formula formulas[3];
  float padding;
  /// Optional: [channels, height, width].
  const float* mean;
};

/// A block of the kernel makes so many pixels of one sample.
constexpr int kPictureTileWidth = 32;
constexpr int kPictureTileHeight = 8;

struct PictureArguments {
  /// By sample.
  const PictureJob* jobs;
  void* input;
  Element type;
  int channels;
  int height;
  int width;
  int channel_stride;
  int pixel_stride;
};

/// As the host's RowField, for one sample.
struct FieldSource {
  const void* first;
  Element type;
  int count;
  long long stride;
  long long row_strides[2];
};

/// A block of the kernel judges so many rows.
constexpr int kRowsInTile = 256;

/// Where a tile's answer lies among the words that all share: the indices of its rows, then their numbers.
struct alignas(8) TileAnswer {
  unsigned start;
  int rows;
};

struct RowJob {
  int rows;
  int inner_rows;
  FieldSource gate;
  float threshold;
  const FieldSource* fields;
  int field_count;
  int width;
  /// By tile.
  TileAnswer* answers;
};

struct RowArguments {
  const RowJob* jobs;
  /// How many words the tiles have claimed. An answer that passes `capacity` is counted but not written.
  unsigned long long* claimed;
  unsigned* words;
  unsigned capacity;
};

}  // namespace kiln::cuda
