// The names of a network's classes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vision/config/label_file.h"

namespace kiln {

/// A name for each line, without the spaces around it. Blank lines at the end do not count.
std::vector<std::string> parse_labels(std::string_view text);

/// As a file with one name to a line.
LabelRows in_rows(const std::vector<std::string>& names);

class ClassNames {
 public:
  /// Warns if there are some names, but not as many as classes.
  explicit ClassNames(std::vector<std::string> names = {}, std::optional<int> class_count = {});

  /// "class 7" stands in for a name that is missing.
  std::string operator[](int class_id) const;
  bool has(int class_id) const;

 private:
  std::vector<std::string> names_;
};

/// For a network with one set of classes: the first name of each row, or all those of an only row.
std::vector<std::string> single_list(const LabelRows& rows);

/// For a classifier, whose questions have these numbers of classes. Each has a row; but where the rows hold
/// one name each, they are the names of the classes: of each question, or of one after another.
LabelRows lists_by_question(const LabelRows& rows, std::span<const int> class_counts);

}  // namespace kiln
