// The names of a detector's classes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// A name for each line, without the spaces around it. Blank lines at the end do not count.
std::vector<std::string> parse_labels(std::string_view text);

/// Exactly one name for each class; "class 7" stands in for one that is missing. Warns if some labels were
/// given, but not that many.
std::vector<std::string> complete_labels(std::vector<std::string> labels, int classes);

}  // namespace kiln
