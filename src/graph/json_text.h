// Parsing JSON that comes from a file.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace kiln {

/// Fails on more than kMaxNesting levels, since the JSON library copies, compares and prints by recursion.
/// Malformed text throws that library's exceptions.
nlohmann::json parse_json(std::string_view text);

}  // namespace kiln
