#include "vision/config/label_file.h"

#include "base/error.h"
#include "base/log.h"
#include "vision/config/text_file.h"

namespace kiln {

LabelRows read_label_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::string text = std::filesystem::file_size(path, error) == 0 ? "" : read_text_file(path);
  LabelRows rows;
  int line_number = 0;
  for (std::string_view line : split_at(text, '\n')) {
    ++line_number;
    if (!is_utf8(line)) fail("{}:{}: the text is not UTF-8: save it as UTF-8", path.string(), line_number);
    line = trim_blanks(line);
    if (line.empty()) continue;
    if (line.ends_with(';')) line.remove_suffix(1);
    std::vector<std::string>& row = rows.emplace_back();
    for (const std::string_view name : split_at(line, ';')) row.emplace_back(trim_blanks(name));
  }
  if (rows.empty()) log_warning("{}: there are no labels in it", path.string());
  return rows;
}

}  // namespace kiln
