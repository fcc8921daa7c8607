#include "mutations.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "base/limits.h"

namespace kiln::fuzz {
namespace {

constexpr int64_t kEdgeIntegers[] = {-1000,
                                     64,
                                     255,
                                     4096,
                                     1 << 16,
                                     1 << 20,
                                     1 << 24,
                                     1 << 30,
                                     INT32_MAX,
                                     INT32_MIN,
                                     int64_t{1} << 32,
                                     kMaxElements,
                                     int64_t{1} << 62,
                                     INT64_MAX,
                                     INT64_MIN};
constexpr float kEdgeReals[] = {0,
                                -1,
                                0.5F,
                                3,
                                1e-30F,
                                1e9F,
                                -1e30F,
                                3e38F,
                                std::numeric_limits<float>::infinity(),
                                std::numeric_limits<float>::quiet_NaN()};

/// Protobuf's ways to encode a field, which are the low three bits of its tag.
enum Encoding : uint64_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

struct Field {
  uint64_t tag = 0;
  /// Without the length, if it has one.
  std::string body;

  Encoding encoding() const { return static_cast<Encoding>(tag & 7); }
};

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

/// None if the bytes are not a message.
std::vector<Field> parse_message(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    Field& field = fields.emplace_back(Field{take_varint(bytes).value_or(0)});
    std::optional<uint64_t> size;
    if (std::string_view rest = bytes; field.encoding() == kVarint && take_varint(rest))
      size = bytes.size() - rest.size();
    if (field.encoding() == kFixed32) size = 4;
    if (field.encoding() == kFixed64) size = 8;
    if (field.encoding() == kSized) size = take_varint(bytes);
    if (field.tag >> 3 == 0 || !size || *size > bytes.size()) return {};
    field.body = bytes.substr(0, *size);
    bytes.remove_prefix(*size);
  }
  return fields;
}

std::string serialize(const std::vector<Field>& fields) {
  std::string bytes;
  for (const Field& field : fields)
    bytes += varint(field.tag) + (field.encoding() == kSized ? varint(field.body.size()) : "") + field.body;
  return bytes;
}

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
}
bool is_number(std::string_view word) { return word.find_first_not_of("-.0123456789") == word.npos; }

class Mutator {
 public:
  explicit Mutator(uint32_t seed) : random_(seed) {}

  size_t below(size_t bound) { return random_() % bound; }

  std::string text(std::string_view input) {
    std::vector<std::string_view> numbers;
    std::vector<std::string_view> words;
    for (const auto* at = input.begin();
         (at = std::find_if(at, input.end(), is_word_character)) != input.end();) {
      const std::string_view word(at, std::find_if_not(at, input.end(), is_word_character));
      (is_number(word) ? numbers : words).push_back(word);
      at = word.end();
    }
    const auto replaced = [&](std::string_view part, std::string_view with) {
      return std::string(input).replace(part.data() - input.data(), part.size(), with);
    };
    if (numbers.empty() || words.empty()) return std::string(input);
    const std::string_view number = pick(numbers);
    switch (below(8)) {
      case 0: return replaced(number, std::to_string(pick(kEdgeReals)));
      case 1: return replaced(number, std::string(number) + "," + std::to_string(integer()));
      case 2: return replaced(input.substr(number.data() - input.data(), number.size() + below(2)), "");
      case 3: return replaced(pick(words), pick(words));
      default: return replaced(number, std::to_string(integer()));
    }
  }

  /// There is no schema: whatever parses as a message is taken for one.
  std::string message(std::string_view input, int depth = 0) {
    constexpr int kDeepest = 12;
    std::vector<Field> fields = parse_message(input);
    if (fields.empty() || depth == kDeepest) return array(input);
    const auto chosen = fields.begin() + choose(fields);
    const size_t action = below(24);
    if (action == 0) {
      fields.erase(chosen);
    } else if (action == 1) {
      fields.insert(chosen, Field(*chosen));
    } else if (action == 2) {
      *chosen = Field(pick(fields));
    } else if (chosen->encoding() == kVarint) {
      chosen->body = varint(integer());
    } else if (chosen->encoding() == kFixed32) {
      overwrite(chosen->body, pick(kEdgeReals));
    } else if (chosen->encoding() == kFixed64) {
      overwrite(chosen->body, double{pick(kEdgeReals)});
    } else {
      chosen->body = message(chosen->body, depth + 1);
    }
    return serialize(fields);
  }

  /// Numbers of a fixed width, or packed varints.
  std::string array(std::string_view input) {
    std::string bytes(input);
    switch (below(5)) {
      case 0: overwrite(bytes, pick(kEdgeReals)); break;
      case 1: overwrite(bytes, static_cast<int32_t>(integer())); break;
      case 2: bytes.replace(below(bytes.size() + 1), below(2), varint(integer())); break;
      default: overwrite(bytes, integer());
    }
    return bytes;
  }

 private:
  /// Favours large fields, which hold more to change, over names, whose change only gets the model refused.
  size_t choose(const std::vector<Field>& fields) {
    std::vector<double> weights;
    for (const Field& field : fields) {
      const bool is_name = field.encoding() == kSized && std::ranges::all_of(field.body, is_word_character);
      weights.push_back(is_name ? 0.1 : std::sqrt(field.body.size()));
    }
    return std::discrete_distribution<size_t>(weights.begin(), weights.end())(random_);
  }

  template <class List>
  const std::ranges::range_value_t<List>& pick(const List& list) {
    return list[below(std::size(list))];
  }

  int64_t integer() { return below(3) == 0 ? pick(kEdgeIntegers) : static_cast<int64_t>(below(12)) - 3; }

  template <class T>
  void overwrite(std::string& bytes, T value) {
    if (bytes.size() >= sizeof(T))
      std::memcpy(&bytes[below(bytes.size() / sizeof(T)) * sizeof(T)], &value, sizeof(T));
  }

  std::mt19937 random_;
};

}  // namespace

std::string mutate(std::string_view input, Syntax syntax, uint32_t seed) {
  Mutator mutator(seed);
  if (syntax == Syntax::kBinary) return mutator.array(input);
  if (syntax == Syntax::kProtobuf) return mutator.message(input);
  const size_t zero = input.find('\0');
  if (syntax == Syntax::kText || zero == input.npos) return mutator.text(input);

  const std::string_view text = input.substr(0, zero);
  const std::string_view data = input.substr(zero + 1);
  if (mutator.below(5) > 0) return mutator.text(text).append(input.substr(zero));
  return std::string(text) + '\0' +
         (syntax == Syntax::kTextThenProtobuf ? mutator.message(data) : mutator.array(data));
}

}  // namespace kiln::fuzz
