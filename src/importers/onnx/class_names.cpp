#include "importers/onnx/class_names.h"

#include <algorithm>
#include <charconv>
#include <map>

namespace kiln::onnx {
namespace {

constexpr uint32_t kNoKey = UINT32_MAX;

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t kLeadingBits[] = {0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeadingBits[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

/// Takes the pieces of a Python literal from the front of a text.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  bool take(char wanted) {
    skip_spaces();
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// A dictionary's key, which JSON puts in quotes; or kNoKey.
  uint32_t key() {
    const bool is_quoted = take('"');
    const uint32_t value = number(rest_.size(), 10).value_or(kNoKey);
    return (!is_quoted || take('"')) && take(':') ? value : kNoKey;
  }

  std::optional<std::string> string() {
    skip_spaces();
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) return std::nullopt;
    const char quote = next();
    std::string text;
    while (!rest_.empty()) {
      const char character = next();
      if (character == quote) return text;
      if (character != '\\') {
        text += character == '\n' ? ' ' : character;
      } else if (rest_.empty() || !append_escape(text)) {
        break;
      }
    }
    return std::nullopt;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  char next() {
    const char character = rest_.front();
    rest_.remove_prefix(1);
    return character;
  }

  std::optional<uint32_t> number(size_t most_digits, int base) {
    uint32_t value = 0;
    const char* start = rest_.data();
    const auto [end, error] =
        std::from_chars(start, start + std::min(most_digits, rest_.size()), value, base);
    rest_.remove_prefix(end - start);
    return error == std::errc() ? std::optional(value) : std::nullopt;
  }

  /// Control characters become spaces, since a name must stay on its line.
  bool append_escape(std::string& text) {
    const char kind = next();
    const size_t digits = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
    if (digits == 0) {
      text += kind == '\\' || kind == '\'' || kind == '"' ? kind : ' ';
      return true;
    }
    const std::optional<uint32_t> code = number(digits, 16);
    if (!code || *code > 0x10FFFF || (*code >= 0xD800 && *code < 0xE000)) return false;
    append_utf8(text, std::max<uint32_t>(*code, ' '));
    return true;
  }

  std::string_view rest_;
};

}  // namespace

std::optional<std::string> parse_class_names(std::string_view text) {
  LiteralReader reader(text);
  const bool has_keys = reader.take('{');
  if (!has_keys && !reader.take('[')) return std::nullopt;
  std::map<size_t, std::string> names;
  do {
    const size_t key = has_keys ? reader.key() : names.size();
    const std::optional<std::string> name = reader.string();
    if (key == kNoKey || !name) return std::nullopt;
    names[key] = *name;
  } while (reader.take(','));
  if (!reader.take(has_keys ? '}' : ']') || names.rbegin()->first + 1 != names.size()) return std::nullopt;
  std::string lines;
  for (const auto& [index, name] : names) lines += (index == 0 ? "" : "\n") + name;
  return lines;
}

}  // namespace kiln::onnx
