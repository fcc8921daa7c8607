#include "cli/destination.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "cli/console.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path, int error_number) {
  fail(Fault::kSystem, "{}: cannot write: {}", path.string(), std::generic_category().message(error_number));
}

/// Checks the nearest folder that exists, since the missing ones will be created. Errors name `subject`.
void require_writable_folder(fs::path folder, const fs::path& subject) {
  // The final dot makes a file in the place of a folder an error.
  while (::access((folder / ".").c_str(), W_OK | X_OK) != 0) {
    if (errno != ENOENT || !folder.has_relative_path()) fail_to_write(subject, errno);
    folder = folder.parent_path();
  }
}

/// The same for every path that leads to one file, whether or not that exists yet.
fs::path resolve(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : resolved;
}

}  // namespace

void require_writable_file(const fs::path& path, const std::vector<fs::path>& inputs) {
  std::error_code ignored;
  for (const fs::path& input : inputs) {
    if (fs::equivalent(path, input, ignored))
      fail(Fault::kInput, "{}: is an input of this command; write to another file", path.string());
  }
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_directory(status) || !path.has_filename()) {
    fail(Fault::kInput, "{}: is a folder, not a file", path.string());
  }
  // A device or a pipe is written in place; a file is replaced, which is up to its folder.
  if (!fs::is_other(status)) return require_writable_folder(resolve(path).parent_path(), path);
  if (::access(path.c_str(), W_OK) != 0) fail_to_write(path, errno);
}

OutputFolder::OutputFolder(fs::path folder) : folder_(std::move(folder)) {
  require_writable_folder(folder_, folder_);
}

void OutputFolder::protect(const fs::path& file) { taken_.insert(resolve(file)); }

fs::path OutputFolder::claim(const std::string& stem, const std::string& extension) {
  fs::path path = folder_ / (stem + extension);
  for (int number = 2; !taken_.insert(resolve(path)).second; ++number) {
    path = folder_ / fmt::format("{}-{}{}", stem, number, extension);
  }
  return path;
}

}  // namespace kiln::cli
