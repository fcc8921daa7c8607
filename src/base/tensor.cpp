#include "base/tensor.h"

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace kiln {
namespace {

constexpr std::array<std::string_view, 7> kTypeNames = {"float32", "float16", "int64", "int32",
                                                        "int8",    "uint8",   "bool"};

/// Huge pages save most of the faults of filling a large block, and of the TLB misses of reading it.
void prefer_huge_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, block, bytes) == nullptr) return;
  ::madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only a hint, so it may fail.
}

}  // namespace

size_t size_of(DataType type) {
  return visit_type(type, [](auto element) { return sizeof(element); });
}

std::string_view to_string(DataType type) { return kTypeNames.at(static_cast<size_t>(type)); }

DataType parse_data_type(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name);
  if (found == kTypeNames.end()) fail("unknown data type '{}'", name);
  return static_cast<DataType>(found - kTypeNames.begin());
}

std::shared_ptr<void> allocate_aligned(size_t bytes) {
  // calloc maps large blocks without touching them, which aligned_alloc and memset would not.
  size_t space = bytes + kMemoryAlignment;
  void* block = std::calloc(space, 1);
  if (block == nullptr) fail(Fault::kSystem, "out of memory: {} MiB needed", bytes >> 20);
  prefer_huge_pages(block, space);
  std::shared_ptr<void> owner(block, std::free);
  std::align(kMemoryAlignment, bytes, block, space);
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(static_cast<char*>(block) + bytes, space - bytes);  // Else it hides an overrun.
#endif
  return {std::move(owner), block};
}

Tensor::Tensor(DataType type, Shape shape)
    : type_(type),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(allocate_aligned(byte_size())) {}

Tensor::Tensor(DataType type, Shape shape, std::shared_ptr<void> data)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)), data_(std::move(data)) {
  if (data_ == nullptr) fail(Fault::kCaller, "a tensor's memory cannot be null");
}

void Tensor::require_type(DataType type) const {
  if (type != type_) fail(Fault::kCaller, "the tensor holds {}, not {}", to_string(type_), to_string(type));
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    fail(Fault::kCaller, "cannot reshape {} to {}", to_string(shape_), to_string(shape));
  }
  return {type_, std::move(shape), data_};
}

Tensor Tensor::converted(DataType type) const {
  if (type == type_ || !*this) return *this;
  Tensor result(type, shape_);
  visit_type(type_, [&]<class From>(From) {
    visit_type(type, [&]<class To>(To) {
      std::ranges::transform(values<From>(), result.values<To>().begin(),
                             [](From value) { return convert_element<To>(value); });
    });
  });
  return result;
}

bool same_contents(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape() || !a != !b) return false;
  return a.data() == b.data() || std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

void copy_strided(const Tensor& source, int64_t offset, const Ints& strides, Tensor& destination) {
  visit_type(source.type(), [&]<class T>(T) {
    const std::span<const T> from = source.values<T>();
    Ints index(strides.size());
    for (T& element : destination.values<T>()) {
      int64_t position = offset;
      for (size_t axis = 0; axis < index.size(); ++axis) position += index[axis] * strides[axis];
      element = from[position];
      next_index(index, destination.shape());
    }
  });
}

Tensor random_tensor(DataType type, Shape shape, uint64_t seed) {
  // The standard fixes this generator's output, but not that of its distributions.
  std::mt19937_64 generator(seed);
  Tensor tensor(DataType::kFloat32, std::move(shape));
  for (float& value : tensor.values<float>()) {
    const float unit = static_cast<float>(generator() >> 40) * 0x1p-24F;
    value = is_float(type) ? 2 * unit - 1 : std::floor(2 * unit);
  }
  return tensor.converted(type);
}

}  // namespace kiln
