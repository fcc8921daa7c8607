#include "vision/labels.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "kiln/detect.h"

namespace kiln {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> labels;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    labels.emplace_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

std::vector<std::string> complete_labels(std::vector<std::string> labels, int classes) {
  if (!labels.empty() && labels.size() != classes) {
    log_warning("the number of labels is {}, but the number of classes is {}", labels.size(), classes);
  }
  labels.resize(classes);
  for (int i = 0; i < classes; ++i) {
    if (labels[i].empty()) labels[i] = fmt::format("class {}", i);
  }
  return labels;
}

std::vector<std::string> load_labels(const std::filesystem::path& path) {
  const FileContents file = read_file(path);
  std::vector<std::string> labels = parse_labels(file.bytes);
  if (labels.empty() || file.bytes.find('\0') != std::string_view::npos) {
    fail("{}: expected UTF-8 text with a class's name on each line", path.string());
  }
  return labels;
}

}  // namespace kiln
