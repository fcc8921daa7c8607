#include "vision/config/value.h"

#include <charconv>
#include <optional>

#include "base/error.h"
#include "vision/config/syntaxes.h"
#include "vision/config/text_file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// In a number or a flag, a '#' can only start a comment.
std::string_view before_comment(std::string_view text) { return trim_blanks(text.substr(0, text.find('#'))); }

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// `widest` is the largest number of its kind, which goes without saying.
std::string describe_range(double least, double most, double widest) {
  if (most < widest) return fmt::format(" from {} to {}", least, most);
  return least > -widest ? fmt::format(" from {} up", least) : "";
}

/// The end of a message about text that is not a number.
std::string_view advice_on_number(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\'')) return "; write it without quotes";
  if (text.find(',') != text.npos) return "; the decimal mark is '.', and ';' separates the items of a list";
  return "";
}

/// Nothing if a backslash escapes nothing.
std::optional<std::string> unescape(std::string_view text) {
  constexpr std::string_view kEscaped = "sntr\\;";
  constexpr std::string_view kMeant = " \n\t\r\\;";
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\') {
      plain += text[i];
      continue;
    }
    const size_t escape = ++i < text.size() ? kEscaped.find(text[i]) : kEscaped.npos;
    if (escape == kEscaped.npos) return std::nullopt;
    plain += kMeant[escape];
  }
  return plain;
}

/// Folders are resolved, so that ".." means what it does to the system. The file keeps its name.
fs::path resolve(const fs::path& folder, const fs::path& name) {
  const fs::path path = folder / name;
  std::error_code error;
  const fs::path parent = fs::weakly_canonical(path.parent_path(), error);
  return error ? path : parent / path.filename();
}

bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

/// What looks like a comment may be part of a path, as it is to nvinfer. The longest reading comes first.
std::vector<std::string> readings_of(const std::string& name, std::string_view comment) {
  constexpr size_t kMostReadings = 4;
  std::vector<std::string> readings = {name};
  while (!comment.empty() && readings.size() < kMostReadings) {
    const size_t hash = comment.find('#');
    const size_t end = hash + start_of_comment(comment.substr(hash));
    readings.insert(readings.begin(), readings.front() + std::string(comment.substr(0, end)));
    comment.remove_prefix(end);
  }
  return readings;
}

}  // namespace

int ConfigValue::integer(int least, int most) const {
  const std::string_view text = before_comment(entry_.value);
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  const std::optional<int> number = parse_number<int>(word);
  if (!number || *number < least || *number > most) {
    fail("expected a whole number{}, not {}{}", describe_range(least, most, std::numeric_limits<int>::max()),
         excerpt(text), advice_on_number(text));
  }
  if (word != text)
    remark(Severity::kWarning, fmt::format("is {}: what follows the blank is ignored", *number));
  return *number;
}

double ConfigValue::number(double least, double most) const {
  const std::string_view text = before_comment(entry_.value);
  const std::optional<double> number = parse_number<double>(text);
  if (number && *number >= least && *number <= most) return *number;
  fail("expected a number{}, not {}{}", describe_range(least, most, std::numeric_limits<float>::max()),
       excerpt(text), advice_on_number(text));
}

bool ConfigValue::flag() const {
  const std::string word = lower_case(before_comment(entry_.value));
  if (word == "1" || word == "true") return true;
  if (word == "0" || word == "false") return false;
  if (file_->is_yaml && parse_number<int>(word)) return integer() != 0;
  fail("expected 0, 1, true or false, not {}", excerpt(before_comment(entry_.value)));
}

std::string ConfigValue::text() const {
  if (!is_utf8(entry_.value)) fail("the value is not UTF-8: save the file as UTF-8");
  std::optional<std::string> text = unescape(entry_.value);
  if (!text || text->find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos)
    fail(
        R"(the value has a line break or a stray backslash; paths are written with '/', and a backslash as \\)");
  for (const char quote : {'"', '\''}) {
    if (text->size() > 1 && text->front() == quote && text->back() == quote)
      remark(Severity::kWarning, "is in quotes, which count as part of the value");
  }
  return std::move(*text);
}

std::string ConfigValue::secret() const {
  if (!entry_.comment.empty())
    remark(Severity::kNote,
           R"(ends where a '#' follows a blank; if that is part of it, write \s for the blank)");
  return text();
}

fs::path ConfigValue::path(const fs::path& tried_first) const {
  const std::string name = text();
  if (name.empty()) return {};
  const std::vector<std::string> readings = readings_of(name, entry_.comment);
  for (const fs::path& folder : {tried_first, file_->folder}) {
    if (folder.empty()) continue;
    for (const std::string& reading : readings) {
      // A file that is yet to be written shows by its folder.
      const bool has_more_folders = reading.find('/', name.size()) != std::string::npos;
      if (is_present(has_more_folders ? (folder / reading).parent_path() : folder / reading))
        return resolve(folder, reading);
    }
  }
  return resolve(file_->folder, name);
}

std::vector<ConfigValue> ConfigValue::items() const {
  std::vector<ConfigValue> items;
  const std::string_view text = entry_.value;
  for (size_t start = 0; start < text.size();) {
    size_t end = start;
    while (end < text.size() && text[end] != ';') end += text[end] == '\\' ? 2 : 1;
    const std::string item(trim_blanks(text.substr(start, end - start)));
    items.emplace_back(*file_, KeyFile::Entry{entry_.key, item, "", entry_.line}, *remarks_);
    start = end + 1;
  }
  return items;
}

void ConfigValue::remark(Severity severity, std::string_view message) const {
  remarks_->add(severity, entry_.line, fmt::format("'{}' {}", entry_.key, message));
}

}  // namespace kiln
