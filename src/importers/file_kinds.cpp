#include "importers/file_kinds.h"

#include "base/tensorrt.h"
#include "importers/darknet/weights.h"

namespace kiln {
namespace {

using namespace std::string_view_literals;

enum class Clue { kStartsWith, kHasNearStart, kExtension };
using enum Clue;

struct Signature {
  Clue clue;
  std::string_view text;
  std::string_view kind;
};

constexpr std::string_view kTensorRt = "a TensorRT engine, which only TensorRT reads: give the model instead";
constexpr std::string_view kUffText = "the text form of a UFF model: give the binary .uff file instead";
constexpr std::string_view kWebPage = "a web page: the download may have failed";
constexpr std::string_view kUtf16 = "UTF-16 text: save it as UTF-8";

// The surest come first.
constexpr Signature kSignatures[] = {
    {kStartsWith, "KILNENG\0"sv, "a Tensorkiln engine, which is built already"},
    {kStartsWith, "version https://git-lfs", "a Git LFS pointer: `git lfs pull` fetches the real file"},
    {kStartsWith, "\x89PNG", "a PNG image"},
    {kStartsWith, "\xFF\xD8\xFF", "a JPEG image"},
    {kStartsWith, "\x93NUMPY", "a NumPy array"},
    {kStartsWith, "PK\x03\x04", "a zip archive or a PyTorch checkpoint: unpack it, or export it to ONNX"},
    {kStartsWith, "\x80\x02\x8A\x0A", "a PyTorch checkpoint: export it to ONNX"},
    {kStartsWith, "\x89HDF", "an HDF5 file, such as a Keras model: export it to ONNX"},
    {kStartsWith, "\x1F\x8B", "a gzip archive: unpack it"},
    {kStartsWith, "\xFF\xFE", kUtf16},
    {kStartsWith, "\xFE\xFF", kUtf16},
    {kHasNearStart, "TFL3", "a TensorFlow Lite model: convert it to ONNX"},
    {kHasNearStart, "<!DOCTYPE html", kWebPage},
    {kHasNearStart, "<!doctype html", kWebPage},
    {kHasNearStart, "<html", kWebPage},
    {kHasNearStart, "descriptor_core_version:", kUffText},
    {kExtension, ".caffemodel", "Caffe weights: give the prototxt first, then the weights"},
    {kExtension, ".tlt", "a TAO training checkpoint: export it with TAO, to .etlt or ONNX"},
    {kExtension, ".pb", "a TensorFlow graph: convert it to ONNX"},
};

bool matches(const Signature& signature, const std::filesystem::path& path, std::string_view bytes) {
  constexpr size_t kNear = 1024;
  if (signature.clue == kExtension) return path.extension() == signature.text;
  if (signature.clue == kStartsWith) return bytes.starts_with(signature.text);
  return bytes.substr(0, kNear).find(signature.text) != std::string_view::npos;
}

}  // namespace

std::string_view guess_file_kind(const std::filesystem::path& path, std::string_view bytes) {
  if (is_tensorrt_engine(bytes)) return kTensorRt;
  for (const Signature& signature : kSignatures) {
    if (matches(signature, path, bytes)) return signature.kind;
  }
  // A file that was reserved and never written would pass for weights of version 0.0.0.
  if (bytes.find_first_not_of('\0') == std::string_view::npos) return "nothing but zeros";
  return darknet::weights_header_size(bytes) ? "Darknet weights: give the cfg first, then the weights" : "";
}

}  // namespace kiln
