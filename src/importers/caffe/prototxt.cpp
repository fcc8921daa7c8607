#include "importers/caffe/prototxt.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"

namespace kiln::caffe {
namespace {

/// Every item of a list is a field with its own copy of the name, so both need a bound.
constexpr int64_t kMostFields = 4 * kMaxNodes;
constexpr size_t kLongestName = 128;

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.' ||
         c == '-' || c == '+';
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  Field parse() {
    Field root = {.line = 1, .is_block = true};
    while (!at_end()) parse_field(root, 0);
    return root;
  }

  std::string_view take_field_name() {
    const std::string_view name = take_word();
    return take(':') || take('{') ? name : std::string_view();
  }

 private:
  /// Also moves on to the next token.
  bool at_end() {
    for (bool in_comment = false; !rest_.empty(); rest_.remove_prefix(1)) {
      const char c = rest_[0];
      if (c == '\n') ++line_;
      in_comment = c == '#' || (in_comment && c != '\n');
      if (!in_comment && c != ' ' && (c < '\t' || c > '\r')) return false;
    }
    return true;
  }

  bool take(char c) {
    if (at_end() || rest_[0] != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_word() {
    if (at_end()) return {};
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_word_character));
    rest_.remove_prefix(word.size());
    return word;
  }

  [[noreturn]] void fail_expecting(std::string_view expected) {
    if (at_end()) fail("line {}: the file ends where {} should be; it may be cut off", line_, expected);
    const auto c = static_cast<uint8_t>(rest_[0]);
    fail("line {}: expected {}, but found {}", line_, expected,
         c > ' ' && c <= '~' ? fmt::format("'{}'", rest_[0]) : fmt::format("the byte 0x{:02X}", c));
  }

  void parse_field(Field& parent, int depth) {
    const std::string name(take_word());
    if (name.empty()) fail_expecting("the name of a field");
    if (name.size() > kLongestName)
      fail("line {}: a field's name has {} characters, and the limit is {}", line_, name.size(),
           kLongestName);
    const int line = line_;
    const bool has_colon = take(':');
    const auto parse_one = [&] {
      if (++fields_ > kMostFields)
        fail("line {}: it has more than {} fields, which is the limit", line_, kMostFields);
      parse_value(parent.fields.emplace_back(Field{.name = name, .line = line}), has_colon, depth);
    };
    if (!take('[')) {
      parse_one();
    } else if (!take(']')) {
      parse_one();
      while (take(',')) parse_one();
      if (!take(']')) fail_expecting("',' or ']'");
    }
    if (!take(',')) take(';');
  }

  void parse_value(Field& field, bool has_colon, int depth) {
    if (take('{')) {
      parse_block(field, '}', depth + 1);
    } else if (take('<')) {
      parse_block(field, '>', depth + 1);
    } else if (!has_colon) {
      fail_expecting(fmt::format("':' or '{{' after '{}'", field.name));
    } else if (at_quote()) {
      while (at_quote()) append_string(field.value);
    } else {
      field.value = take_word();
      if (field.value.empty()) fail_expecting(fmt::format("a value for '{}'", field.name));
    }
  }

  void parse_block(Field& field, char closer, int depth) {
    if (depth > kMaxNesting) fail("line {}: blocks are nested more than {} deep", line_, kMaxNesting);
    field.is_block = true;
    while (!take(closer)) {
      if (at_end()) fail("line {}: '{}' is never closed; the file may be cut off", field.line, field.name);
      parse_field(field, depth);
    }
  }

  bool at_quote() { return !at_end() && (rest_[0] == '"' || rest_[0] == '\''); }

  char take_string_character() {
    if (rest_.empty() || rest_[0] == '\n') fail("line {}: a string has no closing quote", line_);
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  void append_string(std::string& text) {
    const char quote = take_string_character();
    for (char c = take_string_character(); c != quote; c = take_string_character())
      text += c == '\\' ? take_escaped() : c;
  }

  char take_escaped() {
    const bool is_hex = rest_.starts_with('x');
    const std::string_view digits = rest_.substr(is_hex ? 1 : 0, is_hex ? 2 : 3);
    unsigned code = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
    if (error == std::errc()) {
      rest_.remove_prefix(end - rest_.data());
      return static_cast<char>(code);
    }
    const char c = take_string_character();
    const size_t control = std::string_view("abtnvfr").find(c);
    return control == std::string_view::npos ? c : static_cast<char>('\a' + control);
  }

  std::string_view rest_;
  int line_ = 1;
  int64_t fields_ = 0;
};

[[noreturn]] void refuse(const Field& field, std::string_view expected) {
  constexpr size_t kLongest = 40;
  fail("'{}' on line {} must be {}, not {}", field.name, field.line, expected,
       field.is_block ? "a block" : fmt::format("'{}'", field.value.substr(0, kLongest)));
}

std::vector<Field*> take_all(Field& parent, std::string_view key, bool are_blocks) {
  std::vector<Field*> found;
  for (Field& field : parent.fields) {
    if (field.name != key) continue;
    if (field.is_block != are_blocks) refuse(field, are_blocks ? "a block" : "a value");
    field.was_read = true;
    found.push_back(&field);
  }
  return found;
}

Field* take_one(Field& parent, std::string_view key, bool is_required, bool is_block = false) {
  const std::vector<Field*> found = take_all(parent, key, is_block);
  if (found.size() > 1) fail("'{}' is given twice, on lines {} and {}", key, found[0]->line, found[1]->line);
  if (found.empty() && is_required) fail("'{}' is missing", key);
  return found.empty() ? nullptr : found[0];
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Caffe's integers have 32 bits, which also keeps their products from overflowing.
int64_t to_integer(const Field& field) {
  const std::optional<int32_t> number = parse_number<int32_t>(field.value);
  if (!number) refuse(field, "a whole number of at most 32 bits");
  return *number;
}

float to_real(const Field& field) {
  std::string_view text = field.value;
  if (!text.ends_with("inf") && (text.ends_with('f') || text.ends_with('F'))) text.remove_suffix(1);
  const std::optional<double> number = parse_number<double>(text);
  if (!number || std::isnan(*number)) refuse(field, "a number");
  return static_cast<float>(*number);
}

}  // namespace

bool Field::has(std::string_view key) const { return std::ranges::count(fields, key, &Field::name) > 0; }

Field& Field::block(std::string_view key) {
  if (!has(key)) fields.push_back({.name = std::string(key), .line = line, .is_block = true});
  return *take_one(*this, key, true, true);
}

std::vector<Field*> Field::blocks(std::string_view key) { return take_all(*this, key, true); }

std::string Field::text(std::string_view key, std::optional<std::string_view> fallback) {
  const Field* field = take_one(*this, key, !fallback);
  return field != nullptr ? field->value : std::string(*fallback);
}

int64_t Field::integer(std::string_view key, std::optional<int64_t> fallback) {
  const Field* field = take_one(*this, key, !fallback);
  return field != nullptr ? to_integer(*field) : *fallback;
}

int64_t Field::count(std::string_view key, std::optional<int64_t> fallback) {
  const Field* field = take_one(*this, key, !fallback);
  if (field == nullptr) return *fallback;
  if (to_integer(*field) < 1) refuse(*field, "at least 1");
  return to_integer(*field);
}

float Field::real(std::string_view key, std::optional<float> fallback) {
  const Field* field = take_one(*this, key, !fallback);
  return field != nullptr ? to_real(*field) : *fallback;
}

bool Field::flag(std::string_view key, bool fallback) {
  const Field* field = take_one(*this, key, false);
  if (field == nullptr) return fallback;
  const std::string& word = field->value;
  if (word == "true" || word == "True" || word == "t" || word == "1") return true;
  if (word == "false" || word == "False" || word == "f" || word == "0") return false;
  refuse(*field, "true or false");
}

size_t Field::choice(std::string_view key, std::initializer_list<std::string_view> choices) {
  const Field* field = take_one(*this, key, false);
  if (field == nullptr) return 0;
  const auto* found = std::ranges::find(choices, field->value);
  if (found == choices.end()) refuse(*field, fmt::format("{}", fmt::join(choices, " or ")));
  return found - choices.begin();
}

std::vector<std::string> Field::texts(std::string_view key) {
  std::vector<std::string> values;
  for (const Field* field : take_all(*this, key, false)) values.push_back(field->value);
  return values;
}

Ints Field::integers(std::string_view key) {
  Ints values;
  for (const Field* field : take_all(*this, key, false)) values.push_back(to_integer(*field));
  return values;
}

Reals Field::reals(std::string_view key) {
  Reals values;
  for (const Field* field : take_all(*this, key, false)) values.push_back(to_real(*field));
  return values;
}

Field parse_prototxt(std::string_view text) {
  if (text.size() > kMaxTextBytes)
    fail("it has {} bytes, and the limit for a prototxt is {} MiB", text.size(), kMaxTextBytes >> 20);
  return Parser(text).parse();
}

std::string_view first_field_name(std::string_view text) { return Parser(text).take_field_name(); }

}  // namespace kiln::caffe
