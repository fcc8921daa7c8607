// The text of a Darknet cfg: [section] lines, each followed by its key=value lines.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace kiln::darknet {

struct Option {
  std::string key;
  std::string value;
  int line = 0;
  bool was_read = false;
};

struct Section {
  /// The largest whole number that an option may hold. Products of two are far from overflow.
  static constexpr int64_t kLargest = 1 << 24;

  /// Without the brackets.
  std::string type;
  int line = 0;
  std::vector<Option> options;

  /// The option, now marked as read, or null. As in Darknet, the first of two with the same key counts.
  const Option* find(std::string_view key);
  /// With no `fallback`, the key must be there.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback, int64_t least = 1);
  bool flag(std::string_view key) { return integer(key, 0, 0) != 0; }
  double real(std::string_view key, double fallback);
  /// Lists with commas. The key must be there.
  Ints integers(std::string_view key);
  Reals reals(std::string_view key);
};

/// Takes the first line off `text`, and gives it without its byte-order mark or the white space around it.
std::string_view take_line(std::string_view& text);

/// Whether the first line that is not blank or a comment opens a section.
bool starts_with_section(std::string_view text);

/// Fails, with the line, on one that is neither a section nor an option.
std::vector<Section> parse_cfg(std::string_view text);

}  // namespace kiln::darknet
