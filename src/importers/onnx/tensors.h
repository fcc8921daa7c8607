// ONNX's element types, and the ways in which it stores a tensor.
#pragma once

#include <filesystem>
#include <map>

#include "base/file.h"
#include "kiln/tensor.h"

namespace kiln::onnx {

namespace schema {
class Tensor;
}

/// The type that stands for one of ONNX's: float32 for double. Fails, with its name, if there is none.
DataType to_data_type(int64_t element);

class TensorReader {
 public:
  /// External data must lie inside `folder`, so that a model cannot read other files of the user's.
  explicit TensorReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  Tensor read(const schema::Tensor& stored);
  /// Covers every external file that was read. Empty if there was none.
  std::string external_data_hash() const;

 private:
  std::string_view external_bytes(const schema::Tensor& stored, size_t usual_length);
  std::string_view external_file(const std::string& location);

  std::filesystem::path folder_;
  /// By their paths inside the folder.
  std::map<std::filesystem::path, FileContents> files_;
  /// The bytes that tensors took from those files, less the files' own. Tensors may overlap.
  int64_t repeated_bytes_ = 0;
};

}  // namespace kiln::onnx
