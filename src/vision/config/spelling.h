// What a misspelt name may have meant.
#pragma once

#include <span>
#include <string_view>

namespace kiln {

/// The one of `known` that is most like `name`, whatever the case. Empty if none is near.
std::string_view nearest_name(std::string_view name, std::span<const std::string_view> known);

}  // namespace kiln
