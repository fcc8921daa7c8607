#include "importers/darknet/cfg.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "graph/size_checks.h"

namespace kiln::darknet {
namespace {

constexpr std::string_view kSpace = " \t\r";

/// Takes from `text` what comes before `separator`, and the separator.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

/// The next line without its comment and, as in Darknet, without any white space.
std::string take_statement(std::string_view& text) {
  const std::string_view line = take_line(text);
  std::string statement(line.substr(0, line.find_first_of("#;")));
  std::erase_if(statement, [](char c) { return kSpace.find(c) != std::string_view::npos; });
  return statement;
}

bool opens_section(std::string_view statement) {
  return statement.starts_with('[') && statement.ends_with(']');
}

template <class T>
T parse_number(std::string_view text, const Option& option) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size() || std::isnan(number)) {
    fail("'{}' on line {} has '{}' where a {} belongs", option.key, option.line, text,
         std::is_integral_v<T> ? "whole number" : "number");
  }
  if (error != std::errc() || number < -Section::kLargest || number > Section::kLargest) {
    fail("'{}' on line {} has {}, which is out of range", option.key, option.line, text);
  }
  return number;
}

const Option& required(Section& section, std::string_view key) {
  const Option* option = section.find(key);
  if (option == nullptr) fail("'{}' is missing", key);
  return *option;
}

template <class T>
std::vector<T> parse_list(const Option& option) {
  std::vector<T> numbers;
  std::string_view rest = option.value;
  do {
    numbers.push_back(parse_number<T>(take_until(rest, ','), option));
    if (numbers.size() > kMaxOperands)
      fail("'{}' on line {} has more than {} numbers, which is the limit", option.key, option.line,
           kMaxOperands);
  } while (!rest.empty());
  return numbers;
}

}  // namespace

const Option* Section::find(std::string_view key) {
  const auto found = std::ranges::find(options, key, &Option::key);
  if (found == options.end()) return nullptr;
  found->was_read = true;
  return &*found;
}

int64_t Section::integer(std::string_view key, std::optional<int64_t> fallback, int64_t least) {
  if (fallback && find(key) == nullptr) return *fallback;
  const Option& option = required(*this, key);
  const auto number = parse_number<int64_t>(option.value, option);
  if (number < least) fail("'{}' on line {} is {}, but must be at least {}", key, option.line, number, least);
  return number;
}

double Section::real(std::string_view key, double fallback) {
  const Option* option = find(key);
  return option != nullptr ? parse_number<double>(option->value, *option) : fallback;
}

Ints Section::integers(std::string_view key) { return parse_list<int64_t>(required(*this, key)); }
Reals Section::reals(std::string_view key) { return parse_list<double>(required(*this, key)); }

std::string_view take_line(std::string_view& text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view line = take_until(text, '\n');
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  line.remove_prefix(std::min(line.find_first_not_of(kSpace), line.size()));
  return line.substr(0, line.find_last_not_of(kSpace) + 1);
}

bool starts_with_section(std::string_view text) {
  std::string statement;
  while (statement.empty() && !text.empty()) statement = take_statement(text);
  return opens_section(statement);
}

std::vector<Section> parse_cfg(std::string_view text) {
  if (text.size() > kMaxTextBytes)
    fail("it has {} bytes, and the limit for a cfg is {} MiB", text.size(), kMaxTextBytes >> 20);
  std::vector<Section> sections;
  for (int line = 1; !text.empty(); ++line) {
    const std::string statement = take_statement(text);
    const size_t equals = statement.find('=');
    if (opens_section(statement)) {
      sections.push_back({statement.substr(1, statement.size() - 2), line});
      check_node_count(sections.size(), "sections");
    } else if (equals != std::string::npos && !sections.empty()) {
      sections.back().options.push_back({statement.substr(0, equals), statement.substr(equals + 1), line});
    } else if (!statement.empty()) {
      fail("line {}: expected [section] or key=value, but found '{}'", line, statement.substr(0, 60));
    }
  }
  return sections;
}

}  // namespace kiln::darknet
