// Changes that keep an input well formed, so that it gets past the syntax to the code behind it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "targets.h"

namespace kiln::fuzz {

/// The input with one number, word or field changed. The same seed gives the same change.
std::string mutate(std::string_view input, Syntax syntax, uint32_t seed);

}  // namespace kiln::fuzz
