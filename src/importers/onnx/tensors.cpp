#include "importers/onnx/tensors.h"

#include <bit>
#include <charconv>
#include <cstring>

#include "base/hash.h"
#include "base/tensor.h"
#include "onnx/schema.pb.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "Raw data is copied as it is.");

constexpr int kExternalLocation = 1;

template <class List>
Tensor from_list(const List& list, DataType type, const Shape& shape) {
  if (list.size() != element_count(shape)) {
    fail("its shape is {} but it has {} values", to_string(shape), list.size());
  }
  Tensor tensor(type, shape);
  visit_type(type, [&]<class T>(T) {
    std::transform(list.begin(), list.end(), tensor.values<T>().begin(), [](auto value) {
      if constexpr (std::is_same_v<T, Float16> && std::is_integral_v<decltype(value)>) {
        return Float16{static_cast<uint16_t>(value)};
      } else {
        return convert_element<T>(value);
      }
    });
  });
  return tensor;
}

Tensor from_bytes(std::string_view bytes, int element, const Shape& shape) {
  if (element == schema::Tensor::BOOL) return from_list(bytes, DataType::kBool, shape);
  Tensor tensor(to_data_type(element), shape);
  if (element != schema::Tensor::DOUBLE) {
    std::memcpy(tensor.data(), bytes.data(), bytes.size());
    return tensor;
  }
  for (float& narrow : tensor.values<float>()) {
    double wide = 0;
    std::memcpy(&wide, bytes.data(), sizeof(wide));
    bytes.remove_prefix(sizeof(wide));
    narrow = static_cast<float>(wide);
  }
  return tensor;
}

size_t parse_size(const schema::Entry& entry) {
  const std::string& text = entry.value();
  size_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} of its external data is '{}', not a size", entry.key(), text);
  }
  return size;
}

}  // namespace

DataType to_data_type(int64_t element) {
  switch (element) {
    case schema::Tensor::FLOAT:
    case schema::Tensor::DOUBLE: return DataType::kFloat32;
    case schema::Tensor::FLOAT16: return DataType::kFloat16;
    case schema::Tensor::INT64: return DataType::kInt64;
    case schema::Tensor::INT32: return DataType::kInt32;
    case schema::Tensor::INT8: return DataType::kInt8;
    case schema::Tensor::UINT8: return DataType::kUint8;
    case schema::Tensor::BOOL: return DataType::kBool;
    default: break;
  }
  if (element < 0 || element > schema::Tensor::Element_MAX)
    fail("the element type {} is not supported", element);
  fail("the element type {} is not supported", schema::Tensor::Element_Name(static_cast<int>(element)));
}

Tensor TensorReader::read(const schema::Tensor& stored) {
  const int element = stored.data_type();
  const DataType type = to_data_type(element);
  if (stored.dims_size() > kMaxRank)
    fail("it has {} dimensions, and the limit is {}", stored.dims_size(), kMaxRank);
  const Shape shape(stored.dims().begin(), stored.dims().end());

  const bool is_external = stored.data_location() == kExternalLocation;
  if (is_external || !stored.raw_data().empty()) {
    const size_t size =
        element_count(shape) * (element == schema::Tensor::DOUBLE ? sizeof(double) : size_of(type));
    const std::string_view bytes = is_external ? external_bytes(stored, size) : stored.raw_data();
    if (bytes.size() != size) {
      fail("its shape {} needs {} bytes but it has {}", to_string(shape), size, bytes.size());
    }
    return from_bytes(bytes, element, shape);
  }
  switch (element) {
    case schema::Tensor::FLOAT: return from_list(stored.float_data(), type, shape);
    case schema::Tensor::DOUBLE: return from_list(stored.double_data(), type, shape);
    case schema::Tensor::INT64: return from_list(stored.int64_data(), type, shape);
    default: return from_list(stored.int32_data(), type, shape);
  }
}

std::string TensorReader::external_data_hash() const {
  std::string hashes;
  for (const auto& [path, file] : files_) hashes += content_hash(file.bytes);
  return files_.size() > 1 ? content_hash(hashes) : hashes;
}

std::string_view TensorReader::external_bytes(const schema::Tensor& stored, size_t usual_length) {
  std::string location;
  size_t offset = 0;
  size_t length = usual_length;
  for (const schema::Entry& entry : stored.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_size(entry);
    if (entry.key() == "length") length = parse_size(entry);
  }
  const std::string_view file = external_file(location);
  if (offset > file.size() || length > file.size() - offset) {
    fail("it is {} bytes at offset {} of '{}', which has only {}", length, offset, location, file.size());
  }
  repeated_bytes_ += static_cast<int64_t>(length);
  if (repeated_bytes_ > kMaxComputedBytes)
    fail("the tensors take the same external data over and over, beyond the limit of {} MiB",
         kMaxComputedBytes >> 20);
  return file.substr(offset, length);
}

std::string_view TensorReader::external_file(const std::string& location) {
  // Links are resolved first, since they too can lead outside.
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(folder_.empty() ? "." : folder_, error);
  const fs::path path = fs::weakly_canonical(folder / location, error);
  const fs::path inside = path.lexically_relative(folder);
  if (!error && (inside.empty() || *inside.begin() == "..")) {
    fail("its external data '{}' lies outside the model's folder, which is not allowed", location);
  }
  if (!fs::is_regular_file(path, error))
    fail("its external data '{}' is not a file beside the model", location);
  if (!files_.contains(inside)) {
    files_[inside] = read_file(path);
    repeated_bytes_ -= std::ssize(files_[inside].bytes);
  }
  return files_[inside].bytes;
}

}  // namespace kiln::onnx
