#include "quant/tables/entries.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "graph/json_text.h"

namespace kiln::tables {
namespace {

constexpr float kSteps = 127;
constexpr size_t kHexDigits = 8;
constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kSeparator = ": ";

// What TensorRT's format cannot say goes into lines for tensors that no network has, which it passes over.
// After these prefixes comes a name with %XX for its awkward bytes.
constexpr std::string_view kReserved = "kiln:";
constexpr std::string_view kEscapedTensor = "kiln:tensor ";
constexpr std::string_view kFloatLayer = "kiln:float ";

bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7F'; }

std::string escaped(std::string_view name) {
  std::string text;
  for (const char c : name) {
    if (is_control(c) || c == '%') {
      text += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    } else {
      text += c;
    }
  }
  return text;
}

std::optional<uint32_t> parse_hex(std::string_view digits) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  if (error != std::errc() || end != digits.data() + digits.size() || digits.size() > kHexDigits) return {};
  return number;
}

std::string unescaped(std::string_view text) {
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      name += text[i];
      continue;
    }
    const std::optional<uint32_t> byte =
        i + 2 < text.size() ? parse_hex(text.substr(i + 1, 2)) : std::nullopt;
    if (!byte) fail("{} has a '%' without two hexadecimal digits after it", in_quotes(text));
    name += static_cast<char>(*byte);
    i += 2;
  }
  return name;
}

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpace), text.size()));
}

/// The version and algorithm in it decide nothing: the syntax never changed, and people edit the header.
bool is_header(std::string_view line) {
  line = without_leading_space(line);
  return line.find(kSeparator) == line.npos &&
         (line.starts_with("TRT-") || (line.size() == 1 && line[0] >= '0' && line[0] <= '9'));
}

class TextParser {
 public:
  Entries parse(std::string_view text) && {
    bool is_first = true;
    while (!text.empty()) {
      std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      ++line_;
      line = line.substr(0, line.find_last_not_of(kSpace) + 1);
      if (line.empty()) continue;
      with_subject(fmt::format("line {}", line_), [&] { is_first ? read_first(line) : read_entry(line); });
      is_first = false;
    }
    if (conflicts_ > 1) entries_.warnings[0] += fmt::format("; so do {} more lines", conflicts_ - 1);
    return std::move(entries_);
  }

 private:
  struct Place {
    size_t index;
    size_t line;
  };

  void read_first(std::string_view line) {
    if (is_header(line)) return;
    const size_t split = line.rfind(kSeparator);
    if (split == line.npos || line.size() - split != kSeparator.size() + kHexDigits) {
      fail(
          "this is not a calibration table, which starts with a line like 'TRT-8601-EntropyCalibration2' or "
          "'1', or is TAO's cal.json; it starts with {}",
          in_quotes(line));
    }
    read_entry(line);
  }

  void read_entry(std::string_view line) {
    if (is_header(line)) fail("{} is a second header; were two tables joined?", in_quotes(line));
    const size_t split = line.rfind(kSeparator);
    if (split == line.npos) fail("expected 'NAME: SCALE', but found {}", in_quotes(line));
    const std::string_view name = line.substr(0, split);
    const std::string_view digits = without_leading_space(line.substr(split + 1));
    const std::optional<uint32_t> bits = parse_hex(digits);
    if (!bits) {
      fail("the scale of {} is {}, but must be a float's bits in up to 8 hexadecimal digits, like 3c010204",
           in_quotes(name), in_quotes(digits));
    }
    if (name.starts_with(kFloatLayer)) {
      entries_.float_layers.insert(unescaped(name.substr(kFloatLayer.size())));
    } else {
      add({name.starts_with(kEscapedTensor) ? unescaped(name.substr(kEscapedTensor.size()))
                                            : std::string(name),
           std::bit_cast<float>(*bits)});
    }
  }

  void add(Entry entry) {
    const auto [known, is_new] = places_.emplace(entry.name, Place{entries_.tensors.size(), line_});
    if (is_new) return entries_.tensors.push_back(std::move(entry));
    float& scale = entries_.tensors[known->second.index].scale;
    if (!is_usable(entry.scale) || entry.scale == scale) return;
    if (is_usable(scale) && conflicts_++ == 0) {
      entries_.warnings.push_back(fmt::format("line {} replaces the scale that line {} gave {}", line_,
                                              known->second.line, in_quotes(entry.name)));
    }
    scale = entry.scale;
    known->second.line = line_;
  }

  Entries entries_;
  std::unordered_map<std::string, Place> places_;
  size_t line_ = 0;
  size_t conflicts_ = 0;
};

/// Python writes NaN and Infinity, which JSON does not have. They become zeros, and no byte moves.
std::string without_python_numbers(std::string_view text) {
  std::string json(text);
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (json[i] == '\\') ++i;
    } else {
      for (const std::string_view word : {"NaN", "Infinity"}) {
        if (text.substr(i).starts_with(word))
          json.replace(i, word.size(), fmt::format("{:<{}}", 0, word.size()));
      }
    }
  }
  return json;
}

Entries parse_tao_json(std::string_view text) {
  nlohmann::json document;
  try {
    document = parse_json(without_python_numbers(text));
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view before = text.substr(0, std::max<size_t>(error.byte, 1) - 1);
    fail("line {}: its JSON is {}", 1 + std::ranges::count(before, '\n'),
         before.size() == text.size() ? "cut off" : "malformed");
  } catch (const nlohmann::json::out_of_range&) {
    fail("its JSON has a number that is too large");
  }
  const auto ranges = document.find("tensor_scales");
  if (ranges == document.end() || !ranges->is_object())
    fail("this is JSON, but not TAO's cal.json, which has an object called 'tensor_scales'");
  Entries entries;
  for (const auto& [name, range] : ranges->items()) {
    if (!range.is_number() && !range.is_null())
      fail("the range of {} is of type {}, but must be a number", in_quotes(name), range.type_name());
    // Despite the key, these are ranges and not steps.
    const double step = range.is_null() ? 0 : range.get<double>() / kSteps;
    entries.tensors.push_back(
        {name, std::abs(step) <= std::numeric_limits<float>::max() ? static_cast<float>(step) : 0});
  }
  return entries;
}

}  // namespace

bool is_usable(float scale) {
  // Anything less has fewer than 8 digits, as the last line of a file that was cut off does.
  constexpr float kSmallest = std::bit_cast<float>(0x10000000);
  // A range of one float epsilon, which TensorRT gives to tensors that hold no real numbers.
  constexpr float kPlaceholder = std::bit_cast<float>(0x30810204);
  return scale >= kSmallest && scale != kPlaceholder && std::isfinite(scale * (kSteps + 1));
}

Entries parse_entries(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    fail("it is UTF-16 text: save it as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Entries entries =
      without_leading_space(text).starts_with('{') ? parse_tao_json(text) : TextParser().parse(text);
  if (entries.tensors.empty()) fail("it lists no tensors; the calibration that wrote it may have failed");
  return entries;
}

std::string entry_lines(const Calibration& calibration) {
  std::string text;
  const auto add_line = [&](std::string_view prefix, std::string_view name, float scale) {
    text += fmt::format("{}{}{}{:08x}\n", prefix, name, kSeparator, std::bit_cast<uint32_t>(scale));
  };
  for (const auto& [name, scale] : calibration.scales) {
    if (name.empty() || name.starts_with(kReserved) || std::ranges::any_of(name, is_control)) {
      add_line(kEscapedTensor, escaped(name), scale);
    } else {
      add_line("", name, scale);
    }
  }
  for (const std::string& name : calibration.float_layers) add_line(kFloatLayer, escaped(name), 1);
  return text;
}

std::string in_quotes(std::string_view name) {
  constexpr size_t kLongest = 100;
  std::string text(name.substr(0, kLongest));
  std::ranges::replace_if(text, is_control, '?');
  return fmt::format("'{}{}'", text, name.size() > kLongest ? "..." : "");
}

}  // namespace kiln::tables
