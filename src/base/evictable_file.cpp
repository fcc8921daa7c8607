#include "base/evictable_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "base/descriptor.h"
#include "base/hash.h"
#include "base/shape.h"

namespace kiln {
namespace {

constexpr size_t kSmallestFile = 1 << 20;
/// Each eviction takes two of the process's 65,530 mappings.
constexpr int64_t kSmallestEviction = 64 << 10;
constexpr size_t kMostEvictions = 2000;

/// Owns a mapping, or nothing if the system refused it.
class Pages {
 public:
  /// Of a file, or else zeroed.
  explicit Pages(size_t size, int file = -1, size_t offset = 0)
      : start_(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0),
                      file, static_cast<off_t>(offset))),
        size_(size) {
    if (*this && file < 0) ::madvise(start_, size, MADV_HUGEPAGE);  // Only a hint, so it may fail.
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (*this) ::munmap(start_, size_);
  }

  explicit operator bool() const { return start_ != MAP_FAILED; }
  std::span<char> bytes() const { return {static_cast<char*>(start_), size_}; }

  /// Takes the place of other pages in one step, so that a thread that reads those notices nothing.
  bool move_to(char* place) {
    if (!*this || ::mremap(start_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED)
      return false;
    start_ = MAP_FAILED;
    return true;
  }

 private:
  void* start_;
  size_t size_;
};

uint64_t checksum_of(std::span<const char> bytes) {
  const std::string_view piece(bytes.data(), bytes.size());
  return checksum({&piece, 1});
}

class EvictableFile {
 public:
  explicit EvictableFile(const std::filesystem::path& path) : file_(path), pages_(file_->size()) {
    if (!pages_) fail_for_memory(file_->size());
    bytes_ = {pages_.bytes().data(), file_->read(0, pages_.bytes())};
  }

  std::string_view bytes() const { return bytes_; }
  bool holds(std::string_view part) const {
    return !std::less()(part.begin(), bytes_.begin()) && !std::less()(bytes_.end(), part.end());
  }

  void evict(std::string_view part) {
    const int64_t page = ::sysconf(_SC_PAGESIZE);
    const int64_t offset = round_up(part.begin() - bytes_.begin(), page);
    const int64_t size = (part.end() - bytes_.begin()) / page * page - offset;
    if (size < kSmallestEviction) return;
    const std::lock_guard lock(mutex_);
    const auto overlaps = [&](const Eviction& other) {
      return offset < other.offset + other.size && other.offset < offset + size;
    };
    if (!file_ || evictions_.size() >= kMostEvictions || std::ranges::any_of(evictions_, overlaps)) return;
    const std::span<char> place = pages_.bytes().subspan(offset, size);
    evictions_.push_back({offset, size, checksum_of(place)});
    if (!Pages(size, file_->descriptor(), offset).move_to(place.data())) evictions_.pop_back();
  }

  void keep() {
    const std::lock_guard lock(mutex_);
    for (; !evictions_.empty(); evictions_.pop_back()) {
      const auto [offset, size, sum] = evictions_.back();
      Pages copy(size);
      if (!copy) fail_for_memory(size);
      if (file_->read(offset, copy.bytes()) != size || checksum_of(copy.bytes()) != sum) {
        fail("{}: it was overwritten after it was loaded, and its old contents are needed; load it again",
             file_->path().string());
      }
      if (!copy.move_to(&pages_.bytes()[offset])) fail_for_memory(size);
    }
    file_.reset();
  }

 private:
  struct Eviction {
    int64_t offset;
    int64_t size;
    uint64_t checksum;
  };

  [[noreturn]] void fail_for_memory(size_t bytes) const {
    fail(Fault::kSystem, "{}: out of memory: {} MiB needed", file_->path().string(), bytes >> 20);
  }

  /// Closed once nothing can be evicted.
  std::optional<InputFile> file_;
  Pages pages_;
  std::string_view bytes_;
  std::mutex mutex_;
  std::vector<Eviction> evictions_;
};

/// Those who are done with a tensor know only its address.
class OpenFiles {
 public:
  static OpenFiles& all() {
    // Never destroyed, since other threads may be loading when the process exits.
    static auto* files = new OpenFiles;
    return *files;
  }

  void add(const std::shared_ptr<EvictableFile>& file) {
    const std::lock_guard lock(mutex_);
    std::erase_if(files_, [](const auto& known) { return known.expired(); });
    files_.push_back(file);
  }

  std::shared_ptr<EvictableFile> holding(std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<EvictableFile>& known : files_) {
      if (std::shared_ptr<EvictableFile> file = known.lock(); file && file->holds(bytes)) return file;
    }
    return nullptr;
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<EvictableFile>> files_;
};

}  // namespace

FileContents read_evictable_file(const std::filesystem::path& path) {
  if (InputFile(path).size() < kSmallestFile) return read_file(path);
  const auto file = std::make_shared<EvictableFile>(path);
  OpenFiles::all().add(file);
  return {file, file->bytes()};
}

void evict(std::string_view bytes) {
  if (const auto file = OpenFiles::all().holding(bytes)) file->evict(bytes);
}

void keep_in_memory(const FileContents& contents) {
  if (const auto file = OpenFiles::all().holding(contents.bytes)) file->keep();
}

}  // namespace kiln
