// NumPy's .npy format, versions 1 to 3.
#include "base/npy.h"

#include <array>
#include <charconv>
#include <cstring>
#include <fstream>

#include "base/file.h"
#include "base/tensor.h"

namespace kiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// In the order of DataType, without the byte-order character.
constexpr std::array<std::string_view, 7> kTypeCodes = {"f4", "f2", "i8", "i4", "i1", "u1", "b1"};

/// The text that follows `'key':` in the header, which is a Python dictionary.
std::string_view header_field(std::string_view header, std::string_view key) {
  const size_t name = header.find(fmt::format("'{}':", key));
  const size_t value = name == header.npos ? name : header.find_first_not_of(' ', name + key.size() + 3);
  if (value == header.npos) fail("its header has no '{}'", key);
  return header.substr(value);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == text.npos) fail("its header has a malformed shape");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != text.npos;) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) fail("its header has a malformed shape");
    if (shape.size() > kMaxRank) fail("it has more than {} dimensions, which is the limit", kMaxRank);
    at = end - text.data();
  }
  return shape;
}

size_t stored_bytes(const NpyHeader& header, int64_t elements) {
  return elements * (header.is_double ? sizeof(double) : size_of(header.type));
}

Tensor decode_elements(const NpyHeader& header, const Shape& shape, std::string_view data) {
  Tensor tensor(header.type, shape);
  if (header.is_double) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      double value = 0;
      std::memcpy(&value, data.data() + i * sizeof(double), sizeof(double));
      static_cast<float*>(tensor.data())[i] = static_cast<float>(value);
    }
  } else if (header.type == DataType::kBool) {
    std::ranges::transform(data.substr(0, tensor.byte_size()), tensor.values<bool>().begin(),
                           [](char c) { return c != 0; });
  } else {
    std::memcpy(tensor.data(), data.data(), tensor.byte_size());
  }
  return tensor;
}

/// `bytes` start a file of `file_size`.
NpyHeader parse_header(std::string_view bytes, size_t file_size) {
  if (!bytes.starts_with(kMagic) || bytes.size() < 12) fail("not a NumPy .npy file");
  const size_t length_size = bytes[6] == 1 ? 2 : 4;
  size_t header_size = 0;
  std::memcpy(&header_size, bytes.data() + 8, length_size);
  bytes.remove_prefix(8 + length_size);
  if (header_size > bytes.size()) fail("the file is cut off inside its header");
  const std::string_view header = bytes.substr(0, header_size);

  const std::string_view description = header_field(header, "descr");
  if (description.size() < 4 || description[0] != '\'') fail("structured arrays are not supported");
  if (description[1] == '>') fail("big-endian arrays are not supported");
  const std::string_view code = description.substr(2, description.find('\'', 2) - 2);
  NpyHeader result = {.is_double = code == "f8",
                      .shape = parse_shape(header_field(header, "shape")),
                      .data_offset = 8 + length_size + header_size};
  const auto* known = std::ranges::find(kTypeCodes, result.is_double ? "f4" : code);
  if (known == kTypeCodes.end()) fail("its element type '{}' is not supported", code);
  result.type = static_cast<DataType>(known - kTypeCodes.begin());
  const size_t needed = stored_bytes(result, element_count(result.shape));
  if (file_size < result.data_offset + needed) {
    fail("the file is cut off: {} needs {} bytes of data but it has {}", to_string(result.shape), needed,
         file_size - result.data_offset);
  }
  result.is_column_major = header_field(header, "fortran_order").starts_with("True");
  return result;
}

Tensor parse_npy(std::string_view bytes) {
  const NpyHeader header = parse_header(bytes, bytes.size());
  const Shape& shape = header.shape;
  Tensor tensor = decode_elements(header, shape, bytes.substr(header.data_offset));
  if (!header.is_column_major) return tensor;

  Ints strides = row_major_strides(Shape(shape.rbegin(), shape.rend()));
  std::ranges::reverse(strides);
  Tensor row_major(tensor.type(), shape);
  copy_strided(tensor, 0, strides, row_major);
  return row_major;
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path) {
  const FileContents file = read_file(path);
  return with_subject(path.string(), [&] { return parse_npy(file.bytes); });
}

NpyHeader read_npy_header(const std::filesystem::path& path) {
  constexpr size_t kLongestHeader = size_t{1} << 17;
  const FileContents start = read_file(path, kLongestHeader);
  std::error_code error;
  const size_t file_size = std::filesystem::file_size(path, error);
  if (error) fail("{}: is not a regular file, so it cannot be read a part at a time", path.string());
  return with_subject(path.string(), [&] { return parse_header(start.bytes, file_size); });
}

Tensor load_npy_part(const std::filesystem::path& path, const NpyHeader& header, int64_t first,
                     const Shape& shape) {
  KILN_CHECK(first + element_count(shape) <= element_count(header.shape));
  if (header.is_column_major) {
    const Tensor whole = load_npy(path);
    if (whole.type() != header.type || whole.shape() != header.shape)
      fail("{}: the file changed while it was in use", path.string());
    Tensor part(header.type, shape);
    copy_strided(whole, first, row_major_strides(shape), part);
    return part;
  }
  std::string data(stored_bytes(header, element_count(shape)), 0);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(header.data_offset + stored_bytes(header, first)));
  if (!file.read(data.data(), std::ssize(data)))
    fail("{}: the file changed while it was in use", path.string());
  return decode_elements(header, shape, data);
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (!tensor) fail(Fault::kCaller, "{}: there is no tensor to save", path.string());
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(tensor.type()) == 1 ? '|' : '<',
                                   kTypeCodes[static_cast<size_t>(tensor.type())], sizes);
  constexpr size_t kPreambleSize = 10;
  header.resize(round_up(kPreambleSize + header.size() + 1, 64) - kPreambleSize, ' ');
  header.back() = '\n';
  const std::array<char, 4> version_and_length = {1, 0, static_cast<char>(header.size() & 0xFF),
                                                  static_cast<char>(header.size() >> 8)};
  const std::array<std::string_view, 4> pieces = {
      kMagic, std::string_view(version_and_length.data(), version_and_length.size()), header,
      std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size())};
  write_file(path, pieces);
}

}  // namespace kiln
