// Recognising TensorRT's engine files, which users take for ours or for models.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace kiln {

inline bool is_tensorrt_engine(std::string_view file) {
  // Ultralytics puts a JSON object first, after its length.
  if (uint32_t length = 0; file.size() > sizeof(length) && file[sizeof(length)] == '{') {
    std::memcpy(&length, file.data(), sizeof(length));
    if (length <= file.size() - sizeof(length)) file.remove_prefix(sizeof(length) + length);
  }
  return file.starts_with("ptrt") || file.starts_with("ftrt");
}

}  // namespace kiln
