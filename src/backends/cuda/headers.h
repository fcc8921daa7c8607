#pragma once

#include <span>

namespace kiln::cuda {

struct Header {
  const char* name;
  const char* text;
};

/// The files under kernels/, embedded at build time.
std::span<const Header> kernel_headers();

}  // namespace kiln::cuda
