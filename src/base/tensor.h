// Helpers for tensors that are not part of the public API.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/float16.h"
#include "base/shape.h"
#include "kiln/tensor.h"

namespace kiln {

constexpr size_t kMemoryAlignment = 64;

/// Zeroed memory on a cache-line boundary. Fails, with the size, if there is none.
std::shared_ptr<void> allocate_aligned(size_t bytes);

constexpr bool is_float(DataType type) { return type == DataType::kFloat32 || type == DataType::kFloat16; }

/// The inverse of to_string(DataType).
DataType parse_data_type(std::string_view name);

/// Calls `body` with a zero of the C++ type that `type` stands for.
template <class Body>
decltype(auto) visit_type(DataType type, Body&& body) {
  switch (type) {
    case DataType::kFloat32: return body(float{});
    case DataType::kFloat16: return body(Float16{});
    case DataType::kInt64: return body(int64_t{});
    case DataType::kInt32: return body(int32_t{});
    case DataType::kInt8: return body(int8_t{});
    case DataType::kUint8: return body(uint8_t{});
    case DataType::kBool: return body(bool{});
  }
  fail(Fault::kCaller, "{} is not a data type", static_cast<int>(type));
}

/// One element as another type. A float becomes an integer by truncation; NaN becomes 0.
template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert_element<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    constexpr From kLargest = 0x1.fffffep62;  // The last float below 2^63.
    return std::isnan(value) ? 0
                             : static_cast<To>(static_cast<int64_t>(std::clamp(value, -kLargest, kLargest)));
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
Tensor make_tensor(Shape shape, const std::vector<T>& values) {
  Tensor tensor(data_type_of<T>(), std::move(shape));
  KILN_CHECK(tensor.size() == values.size());
  std::copy(values.begin(), values.end(), tensor.values<T>().begin());
  return tensor;
}

/// The elements of a tensor of any type, converted to T.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor converted = tensor.converted(data_type_of<T>());
  const std::span<const T> values = converted.values<T>();
  return {values.begin(), values.end()};
}

/// Whether type, shape and every bit agree.
bool same_contents(const Tensor& a, const Tensor& b);

/// Fills `destination` with source[offset + dot(index, strides)] for each index of its shape.
void copy_strided(const Tensor& source, int64_t offset, const Ints& strides, Tensor& destination);

/// Floats are uniform in [-1, 1), integers in [0, 2). The same seed gives the same bits everywhere.
Tensor random_tensor(DataType type, Shape shape, uint64_t seed);

}  // namespace kiln
