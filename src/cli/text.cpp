#include "cli/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace kiln::cli {
namespace {

/// The length of the character that `text` starts with; 0 if that is a control character or not UTF-8.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;

  char32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  // Below these, a sequence is overlong or, with two bytes, a C1 control.
  const char32_t lowest = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return code >= lowest && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

/// Columns on a terminal. fmt knows which characters are wide, and shows it by how much it pads.
size_t display_width(std::string_view text) {
  const size_t padding = fmt::formatted_size("{:{}}", text, text.size()) - text.size();
  return text.size() - padding;
}

/// Three significant digits, an SI prefix and the unit.
std::string format_scaled(int64_t amount, std::string_view unit) {
  if (amount < 1000) return fmt::format("{}{}{}", amount, unit.empty() ? "" : " ", unit);
  double value = amount / 1000.0;
  const char* prefix = "kMGTPE";
  for (; value >= 999.5; ++prefix) value /= 1000;
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}{}", value, decimals, *prefix, unit);
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length > 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string format_bytes(int64_t bytes) { return format_scaled(bytes, "B"); }

std::string format_count(int64_t count) { return format_scaled(count, ""); }

std::string plural(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shapes_of(const std::vector<LayerTensor>& tensors) {
  constexpr size_t kMostShown = 3;
  std::string text;
  for (size_t i = 0; i < std::min(tensors.size(), kMostShown); ++i)
    text += (i == 0 ? "" : ", ") + to_string(tensors[i].shape);
  if (tensors.size() > kMostShown) text += fmt::format(" and {} more", tensors.size() - kMostShown);
  return text;
}

Table::Table(const std::vector<Column>& columns) : rows_(1) {
  for (const Column& column : columns) {
    alignments_.push_back(column.alignment);
    rows_[0].push_back(column.heading);
  }
}

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(alignments_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::to_string() const {
  std::vector<std::string> lines(rows_.size());
  for (size_t column = 0; column < alignments_.size(); ++column) {
    size_t width = 0;
    for (size_t row = 1; row < rows_.size(); ++row)
      width = std::max(width, display_width(rows_[row][column]));
    if (width == 0) continue;
    width = std::max(width, display_width(rows_[0][column]));
    for (size_t row = 0; row < rows_.size(); ++row) {
      const std::string& cell = rows_[row][column];
      lines[row] += alignments_[column] == kLeft ? fmt::format("{:<{}}  ", cell, width)
                                                 : fmt::format("{:>{}}  ", cell, width);
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

}  // namespace kiln::cli
