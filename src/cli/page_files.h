#pragma once

#include <span>
#include <string_view>

namespace kiln::cli {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

/// The files under page/, embedded at build time, with the scripts in the order in which they run.
std::span<const PageFile> page_files();

}  // namespace kiln::cli
