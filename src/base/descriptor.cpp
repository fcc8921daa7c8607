#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/limits.h"

namespace kiln {

void fail_with_errno(Fault fault, const std::filesystem::path& path, std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  fail(fault, "{}: cannot {}: {}", path.string(), action, reason);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::filesystem::path path, size_t limit)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!file_ || ::fstat(file_.number(), &status) != 0) fail_with_errno(Fault::kInput, path_, "open");
  if (S_ISDIR(status.st_mode)) fail("{}: is a folder, not a file", path_.string());
  if (!S_ISREG(status.st_mode)) fail("{}: is not a regular file", path_.string());
  if (status.st_size == 0) fail("{}: the file is empty", path_.string());
  size_ = std::min<size_t>(status.st_size, limit);
  if (size_ > kMaxFileBytes)
    fail("{}: it has {} bytes, and the limit is {} GiB", path_.string(), size_, kMaxFileBytes >> 30);
}

size_t InputFile::read(size_t offset, std::span<char> bytes) const {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count =
        ::pread(file_.number(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_with_errno(Fault::kSystem, path_, "read");
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

}  // namespace kiln
