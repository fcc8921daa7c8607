// The parameters of TAO's cipher are not published, so NVIDIA's own Python package does the work.
#pragma once

#include <string>
#include <string_view>

namespace kiln::tao {

/// Runs nvidia-eff-tao-encryption in $KILN_PYTHON, or else python3. The key reaches that process on its
/// standard input alone, and no message. A wrong key gives noise rather than an error.
std::string decrypt(std::string_view payload, std::string_view key);

}  // namespace kiln::tao
