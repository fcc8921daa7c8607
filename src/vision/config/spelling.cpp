#include "vision/config/spelling.h"

#include <algorithm>

#include "base/edit_distance.h"
#include "vision/config/text_file.h"

namespace kiln {
namespace {

/// Capitals and what separates the words are the easiest to get wrong, and cost nothing.
std::string letters_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  return letters;
}

}  // namespace

std::string_view nearest_name(std::string_view name, std::span<const std::string_view> known) {
  constexpr size_t kLongestName = 64;
  constexpr size_t kShortestPart = 5;
  const std::string written = letters_of(name.substr(0, kLongestName));
  std::string_view nearest;
  size_t least = SIZE_MAX;
  for (const std::string_view candidate : known) {
    const std::string letters = letters_of(candidate);
    const size_t distance = edit_distance(written, letters);
    const bool is_part = written.size() >= kShortestPart && letters.find(written) != std::string::npos;
    const bool is_near = is_part || distance <= std::max(written.size(), letters.size()) / 3;
    if (!is_near || distance >= least) continue;
    nearest = candidate;
    least = distance;
  }
  return nearest;
}

}  // namespace kiln
