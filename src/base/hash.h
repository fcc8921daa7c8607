#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// XXH3, 64 bits, of the pieces one after the other. It detects damage, not tampering.
uint64_t checksum(std::span<const std::string_view> pieces);

/// XXH3, 128 bits, as 32 hexadecimal digits.
std::string content_hash(std::string_view bytes);

}  // namespace kiln
