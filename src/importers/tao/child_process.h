// Running a program as a filter, from a library that must not disturb its host's signals or files.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::tao {

struct ChildResult {
  std::string output;
  /// Such as "exited with status 1".
  std::string ending;
};

/// Runs `command`, whose first word is looked up in PATH, with no shell. It reads the pieces of `input` on
/// its standard input; its standard error is dropped. Fails if it cannot be started.
ChildResult run_child(std::vector<std::string> command, std::vector<std::string> environment,
                      std::span<const std::string_view> input);

}  // namespace kiln::tao
