#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/error.h"

namespace kiln {

enum class DataType { kFloat32, kFloat16, kInt64, kInt32, kInt8, kUint8, kBool };

/// Bytes in one element.
KILN_API size_t size_of(DataType type);
/// The NumPy name, such as "float32".
KILN_API std::string_view to_string(DataType type);

/// An IEEE 754 half-precision number, as stored.
struct Float16 {
  uint16_t bits = 0;
};

/// The DataType of a C++ element type.
template <class Element>
constexpr DataType data_type_of() {
  using T = std::remove_cv_t<Element>;
  if constexpr (std::is_same_v<T, float>) {
    return DataType::kFloat32;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DataType::kFloat16;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DataType::kInt64;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DataType::kInt32;
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return DataType::kInt8;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DataType::kUint8;
  } else {
    static_assert(std::is_same_v<T, bool>, "a tensor cannot hold this type; see DataType");
    return DataType::kBool;
  }
}

/// Sizes, outermost first.
using Shape = std::vector<int64_t>;

/// "1x3x224x224", with "?" for a size that is not known, or "scalar".
KILN_API std::string to_string(const Shape& shape);

/// A dense, row-major array in host memory. Copies share the elements.
class KILN_API Tensor {
 public:
  /// No tensor; converts to false.
  Tensor() = default;
  /// Allocates zeros.
  Tensor(DataType type, Shape shape);
  /// Uses memory that is aligned for `type` and stays valid while `data` is held.
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data);

  explicit operator bool() const { return data_ != nullptr; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ * size_of(type_); }

  void* data() { return data_.get(); }
  const void* data() const { return data_.get(); }

  /// The elements. Throws unless T is the tensor's type.
  template <class T>
  std::span<T> values() {
    require_type(data_type_of<T>());
    return {static_cast<T*>(data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    require_type(data_type_of<T>());
    return {static_cast<const T*>(data()), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape.
  Tensor reshaped(Shape shape) const;
  /// The elements as another type; this tensor itself if it has that type.
  Tensor converted(DataType type) const;

 private:
  void require_type(DataType type) const;

  DataType type_ = DataType::kFloat32;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<void> data_;
};

/// Reads a NumPy .npy file. float64 data becomes float32.
KILN_API Tensor load_npy(const std::filesystem::path& path);
/// Writes a NumPy .npy file, whole or not at all.
KILN_API void save_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace kiln
