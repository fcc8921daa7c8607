// The two ways to write a KeyFile. Both keep repeated groups and keys as they come.
#pragma once

#include "vision/config/key_file.h"

namespace kiln {

std::vector<KeyFile::Group> parse_ini(std::string_view text, Remarks& remarks);
std::vector<KeyFile::Group> parse_yaml(const std::string& text, Remarks& remarks);

/// Where the blanks before an INI comment start; the text's size if it has none. A '#' with no blank before
/// it is part of a name or a path.
size_t start_of_comment(std::string_view text);

}  // namespace kiln
