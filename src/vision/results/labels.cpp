#include "vision/results/labels.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "kiln/detect.h"
#include "vision/config/text_file.h"

namespace kiln {

std::vector<std::string> parse_labels(std::string_view text) {
  std::vector<std::string> labels;
  for (const std::string_view line : split_at(text, '\n')) labels.emplace_back(trim_blanks(line));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

LabelRows in_rows(const std::vector<std::string>& names) {
  LabelRows rows;
  for (const std::string& name : names) rows.push_back({name});
  return rows;
}

ClassNames::ClassNames(std::vector<std::string> names, std::optional<int> class_count)
    : names_(std::move(names)) {
  if (!names_.empty() && class_count && std::ssize(names_) != *class_count) {
    log_warning("the number of labels is {}, but the number of classes is {}", names_.size(), *class_count);
  }
}

std::string ClassNames::operator[](int class_id) const {
  return has(class_id) ? names_[class_id] : fmt::format("class {}", class_id);
}

bool ClassNames::has(int class_id) const {
  return class_id >= 0 && class_id < std::ssize(names_) && !names_[class_id].empty();
}

std::vector<std::string> single_list(const LabelRows& rows) {
  if (rows.size() == 1) return rows[0];
  std::vector<std::string> names;
  for (const std::vector<std::string>& row : rows) names.push_back(row.empty() ? "" : row[0]);
  return names;
}

LabelRows lists_by_question(const LabelRows& rows, std::span<const int> class_counts) {
  const bool is_column = std::ranges::all_of(rows, [](const auto& row) { return row.size() <= 1; });
  if (!is_column) return rows;
  const std::vector<std::string> names = single_list(rows);
  const auto is_named = [&](int count) { return count == std::ssize(names); };
  if (!class_counts.empty() && std::ranges::all_of(class_counts, is_named)) {
    return LabelRows(class_counts.size(), names);
  }
  if (std::reduce(class_counts.begin(), class_counts.end(), int64_t{0}) != std::ssize(names)) return {names};
  LabelRows lists;
  auto first = names.begin();
  for (const int count : class_counts) {
    lists.emplace_back(first, first + count);
    first += count;
  }
  return lists;
}

std::vector<std::string> load_labels(const std::filesystem::path& path) {
  std::vector<std::string> labels = parse_labels(read_text_file(path));
  if (labels.empty()) {
    fail("{}: expected text with a class's name on each line", path.string());
  }
  return labels;
}

}  // namespace kiln
