// The binary interface of nvinfer's parser functions, on 64-bit Linux with libstdc++.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace kiln::nvinfer {

enum class ElementType : int32_t { kFloat, kHalf, kInt8, kInt32, kInt64, kUint8 };

struct Layer {
  ElementType type = ElementType::kFloat;
  uint32_t rank = 0;
  std::array<uint32_t, 8> sizes = {};
  uint32_t element_count = 0;
  int32_t binding = 0;
  const char* name = nullptr;
  void* elements = nullptr;
  int32_t is_input = 0;
};

struct Network {
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t channels = 0;
};

/// DeepStream 4 knows only the first two members.
struct Thresholds {
  uint32_t class_count = 0;
  std::vector<float> before_clustering;
  std::vector<float> after_clustering;
  /// The old name of `before_clustering`, which is a reference to it.
  const std::vector<float>* old_name = nullptr;
};

/// DeepStream 4 has integers in place of the coordinates, and 9.1 has an angle after the score.
struct Object {
  uint32_t class_id = 0;
  float left = 0;
  float top = 0;
  float width = 0;
  float height = 0;
  float score = 0;
};

struct MaskedObject {
  Object object;
  /// From new[], and the caller's to delete.
  float* mask = nullptr;
  uint32_t mask_width = 0;
  uint32_t mask_height = 0;
  uint32_t mask_bytes = 0;
};

struct Attribute {
  uint32_t index = 0;
  uint32_t value = 0;
  float score = 0;
  /// The parser's own in early releases, and the caller's to free in later ones.
  char* label = nullptr;
};

static_assert(sizeof(void*) != 8 ||
              (sizeof(Layer) == 72 && sizeof(Thresholds) == 64 && sizeof(Object) == 24 &&
               sizeof(MaskedObject) == 48 && sizeof(Attribute) == 24));

using Layers = std::vector<Layer>;

/// The parser sees a vector of its own kind of Object, which we can only take as words.
using ParseBoxes = bool(const Layers&, const Network&, const Thresholds&, std::vector<uint32_t>&);
using ParseMasks = bool(const Layers&, const Network&, const Thresholds&, std::vector<MaskedObject>&);
using ParseAttributes = bool(const Layers&, const Network&, float threshold, std::vector<Attribute>&,
                             std::string& description);
using ParseClassMap = bool(const Layers&, const Network&, float threshold, uint32_t class_count,
                           int32_t* classes, float*& scores);

}  // namespace kiln::nvinfer
