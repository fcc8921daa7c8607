// Reading a .npy file a part at a time.
#pragma once

#include <filesystem>
#include <string>

#include "kiln/tensor.h"

namespace kiln {

struct NpyHeader {
  /// As it is read: float64 becomes float32.
  DataType type = DataType::kFloat32;
  bool is_double = false;
  Shape shape;
  bool is_column_major = false;
  /// Where in the file the elements start.
  size_t data_offset = 0;
};

/// Fails, with the path, as load_npy() would.
NpyHeader read_npy_header(const std::filesystem::path& path);

/// As many elements as `shape` has, from the `first` on in row-major order. Only a column-major file is read
/// whole for that.
Tensor load_npy_part(const std::filesystem::path& path, const NpyHeader& header, int64_t first,
                     const Shape& shape);

}  // namespace kiln
