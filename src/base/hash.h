#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// XXH3, 64 bits. It detects damage, not tampering.
uint64_t checksum(std::string_view bytes);

/// XXH3, 128 bits, as 32 hexadecimal digits.
std::string content_hash(std::string_view bytes);

}  // namespace kiln
