#include "graph/json_text.h"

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

int64_t to_integer(const nlohmann::json& number, int64_t least, int64_t most) {
  const bool fits_64_bits =
      number.is_number_unsigned() ? number.get<uint64_t>() <= INT64_MAX : number.is_number_integer();
  if (!fits_64_bits || number.get<int64_t>() < least || number.get<int64_t>() > most) {
    fail("its JSON has {} where a whole number from {} to {} belongs",
         number.is_number() ? number.dump() : fmt::format("a value of type {}", number.type_name()), least,
         most);
  }
  return number.get<int64_t>();
}

}  // namespace kiln
