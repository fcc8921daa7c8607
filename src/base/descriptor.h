// Open files, for the code in this folder.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "base/error.h"

namespace kiln {

[[noreturn]] void fail_with_errno(Fault fault, const std::filesystem::path& path, std::string_view action);

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

/// Up to `limit` bytes of a file.
class InputFile {
 public:
  /// Fails, with the path, if the file is missing, unreadable, a folder, empty or too large.
  explicit InputFile(std::filesystem::path path, size_t limit = SIZE_MAX);

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return file_.number(); }
  /// When it was opened.
  size_t size() const { return size_; }
  /// Returns the number of bytes read, which is short only at the end of the file.
  size_t read(size_t offset, std::span<char> bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
  size_t size_ = 0;
};

}  // namespace kiln
