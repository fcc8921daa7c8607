#include "vision/results/parser_releases.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "base/error.h"
#include "base/file.h"

namespace kiln {
namespace {

constexpr size_t kPlainRecord = 6;
constexpr size_t kRotatedRecord = 7;

/// As a float, a word like this is 0, not a number, or below 1e-38.
bool is_small_integer(uint32_t word) {
  constexpr int32_t kLimit = 1 << 22;
  const auto value = static_cast<int32_t>(word);
  return value > -kLimit && value < kLimit;
}

/// With the wrong size, coordinates and scores soon stand where classes should be.
bool has_classes_every(size_t step, std::span<const uint32_t> words) {
  for (size_t i = 0; i < words.size(); i += step) {
    if (!is_small_integer(words[i])) return false;
  }
  return true;
}

/// Both the size and the capacity of a vector are whole records, which nearly always settles it.
std::optional<size_t> record_size_of(const std::vector<uint32_t>& words) {
  std::vector<size_t> sizes = {kPlainRecord, kRotatedRecord};
  std::erase_if(sizes, [&](size_t size) { return words.size() % size != 0 || words.capacity() % size != 0; });
  if (sizes.size() > 1) std::erase_if(sizes, [&](size_t size) { return !has_classes_every(size, words); });
  return sizes.size() == 1 ? std::optional(sizes[0]) : std::nullopt;
}

nvinfer::Object object_of(std::span<const uint32_t> record) {
  const bool has_integers =
      record.size() == kPlainRecord && std::ranges::all_of(record.subspan(1, 4), is_small_integer);
  const auto coordinate = [&](size_t i) {
    return has_integers ? static_cast<float>(static_cast<int32_t>(record[i]))
                        : std::bit_cast<float>(record[i]);
  };
  return {record[0],     coordinate(1), coordinate(2),
          coordinate(3), coordinate(4), std::bit_cast<float>(record[5])};
}

/// A library that names none of these functions has made nothing that free() could take.
bool can_allocate_text(const std::filesystem::path& library) {
  const FileContents file = read_file(library);
  return std::ranges::any_of(
      std::array{"strdup", "strndup", "malloc", "calloc", "asprintf"},
      [&](const char* name) { return file.bytes.find(name) != std::string_view::npos; });
}

}  // namespace

std::vector<nvinfer::Object> ObjectRecords::read(const std::vector<uint32_t>& words) {
  // Nothing but zeros is no object, whatever the size.
  if (std::ranges::count(words, 0U) == std::ssize(words)) return {};
  if (!words_in_record_) words_in_record_ = record_size_of(words);
  if (!words_in_record_ || words.size() % *words_in_record_ != 0) {
    fail(
        "it returned {} bytes that are not clearly objects of DeepStream 4 to 8 (24 bytes each) or of 9.1 "
        "(28 "
        "bytes); build it with the unchanged headers of one of those, and give each object a class",
        words.size() * sizeof(uint32_t));
  }
  std::vector<nvinfer::Object> objects;
  for (size_t i = 0; i < words.size(); i += *words_in_record_) {
    objects.push_back(object_of(std::span(words).subspan(i, *words_in_record_)));
  }
  return objects;
}

LabelOwnership::LabelOwnership(const std::filesystem::path& library)
    : owner_(can_allocate_text(library) ? Owner::kUnknown : Owner::kParser) {}

void LabelOwnership::release(char* label, const std::string& text) {
  // An address that comes again, though we have not freed it, is the parser's. If the same text keeps coming
  // at new addresses instead, each is a copy that was made for us.
  constexpr int kConvincingCopies = 16;
  if (owner_ == Owner::kCaller) std::free(label);
  if (owner_ != Owner::kUnknown) return;
  if (!held_.insert(label).second) {
    owner_ = Owner::kParser;
  } else if (++copies_[text] == kConvincingCopies) {
    owner_ = Owner::kCaller;
    for (char* each : held_) std::free(each);
  } else {
    return;
  }
  held_.clear();
  copies_.clear();
}

}  // namespace kiln
