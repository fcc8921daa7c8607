// Parsing JSON that comes from a file.
#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace kiln {

/// Fails on more than kMaxNesting levels, since the JSON library copies, compares and prints by recursion.
/// Malformed text throws that library's exceptions.
nlohmann::json parse_json(std::string_view text);

/// Fails on anything but a whole number in the range. The library's own conversions would wrap one, and are
/// undefined for a large real.
int64_t to_integer(const nlohmann::json& number, int64_t least, int64_t most);

template <class T>
T to_integer(const nlohmann::json& number) {
  return static_cast<T>(to_integer(number, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

template <class T>
std::vector<T> to_integers(const nlohmann::json& list) {
  std::vector<T> numbers;
  for (const nlohmann::json& number : list.get_ref<const nlohmann::json::array_t&>())
    numbers.push_back(to_integer<T>(number));
  return numbers;
}

}  // namespace kiln
