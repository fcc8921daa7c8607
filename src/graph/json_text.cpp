#include "graph/json_text.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"

namespace kiln {

// The library's parser can report the depth to a callback, but then takes quadratic time over a list of
// objects.
nlohmann::json parse_json(std::string_view text) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxNesting) fail("its JSON is nested more than {} deep", kMaxNesting);
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return nlohmann::json::parse(text);
}

}  // namespace kiln
