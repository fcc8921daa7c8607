// Text as editors save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Without a byte order mark, and with '\n' for every kind of line end. UTF-16 and UTF-32 with such a mark
/// become UTF-8; other bytes stay as they are. Fails, with the path, on what is not text.
std::string read_text_file(const std::filesystem::path& path);

bool is_utf8(std::string_view text);

/// Without the spaces, tabs and no-break spaces around it.
std::string_view trim_blanks(std::string_view text);

/// The pieces between separators; at least one.
std::vector<std::string_view> split_at(std::string_view text, char separator);

/// Changes only ASCII letters.
std::string lower_case(std::string_view text);

}  // namespace kiln
