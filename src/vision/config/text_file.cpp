#include "vision/config/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/limits.h"
#include "importers/file_kinds.h"

namespace kiln {
namespace {

using namespace std::string_view_literals;

struct ByteOrderMark {
  std::string_view bytes;
  const char* encoding;
};

// The first starts with the third.
constexpr ByteOrderMark kWideMarks[] = {{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                        {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                        {"\xFF\xFE", "UTF-16LE"},
                                        {"\xFE\xFF", "UTF-16BE"}};
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// Nothing if the bytes are not valid in their encoding.
std::optional<std::string> convert(std::string bytes, const char* from, const char* to) {
  constexpr size_t kMostGrowth = 4;
  iconv_t opened = ::iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(opened) == -1)
    fail(Fault::kSystem, "iconv cannot turn {} into {}", from, to);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, ::iconv_close);

  std::string text(bytes.size() * kMostGrowth, '\0');
  char* input = bytes.data();
  char* output = text.data();
  size_t input_left = bytes.size();
  size_t output_left = text.size();
  ::iconv(converter.get(), &input, &input_left, &output, &output_left);
  if (input_left > 0) return std::nullopt;
  text.resize(text.size() - output_left);
  return text;
}

std::string decode(std::string_view bytes) {
  for (const auto& [mark, encoding] : kWideMarks) {
    if (!bytes.starts_with(mark)) continue;
    std::optional<std::string> text = convert(std::string(bytes.substr(mark.size())), encoding, "UTF-8");
    if (!text) fail("it starts as {} text, but does not go on so: save it as UTF-8", encoding);
    return std::move(*text);
  }
  while (bytes.starts_with(kUtf8Mark)) bytes.remove_prefix(kUtf8Mark.size());
  return std::string(bytes);
}

/// CRLF that was converted once too often is still one line end.
std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\r'), text.size());
    plain += text.substr(0, end);
    const size_t next = std::min(text.find_first_not_of('\r', end), text.size());
    text.remove_prefix(next);
    if (!text.starts_with('\n')) plain.append(next - end, '\n');
  }
  return plain;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const FileContents file = read_file(path, kMaxTextBytes + 1);
  return with_subject(path.string(), [&] {
    const std::string text = decode(file.bytes);
    if (text.find('\0') != std::string::npos) {
      const std::string_view kind = guess_file_kind(path, file.bytes);
      if (!kind.empty()) fail("expected text, but it is {}", kind);
      fail(
          "it is not a text file, as configs and label files are; if it is UTF-16 without a byte order mark, "
          "save it as UTF-8");
    }
    if (file.bytes.size() > kMaxTextBytes) fail("it is longer than {} MiB", kMaxTextBytes >> 20);
    return with_plain_line_ends(text);
  });
}

bool is_utf8(std::string_view text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  return is_ascii || convert(std::string(text), "UTF-8", "UTF-32LE");
}

std::string_view trim_blanks(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" "sv, "\t"sv, "\xC2\xA0"sv}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

}  // namespace kiln
