#include "importers/onnx/import.h"

#include <google/protobuf/io/coded_stream.h>

#include "base/log.h"
#include "graph/size_checks.h"
#include "importers/onnx/class_names.h"
#include "importers/onnx/convert.h"
#include "importers/onnx/functions.h"
#include "onnx/schema.pb.h"

namespace kiln::onnx {
namespace {

/// The operators that were different before opset 7 are refused one by one, for their attributes.
constexpr int64_t kOldestOpset = 1;
constexpr int64_t kNewestOpset = 29;

// A protobuf field starts with a tag: its number, and in the low three bits how it is encoded.
constexpr uint32_t kEncodingMask = 7;
constexpr uint32_t kVarint = 0;
constexpr uint32_t kSized = 2;

/// Where the top-level field that runs past the end of the file would have ended, if there is one.
std::optional<uint64_t> promised_size(std::string_view bytes) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  while (const uint32_t tag = stream.ReadTag()) {
    const uint32_t encoding = tag & kEncodingMask;
    uint32_t number = 0;
    if ((encoding != kVarint && encoding != kSized) || !stream.ReadVarint32(&number)) break;
    if (encoding == kVarint) continue;
    const uint64_t end = uint64_t{number} + stream.CurrentPosition();
    if (end > bytes.size()) return end;
    stream.Skip(static_cast<int>(number));
  }
  return std::nullopt;
}

schema::Model parse_model(std::string_view bytes) {
  if (bytes.size() > kMaxProtobufBytes)
    fail("an ONNX file is at most 2 GiB; save the model with external data");
  schema::Model model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    if (const std::optional<uint64_t> size = promised_size(bytes)) {
      fail("the ONNX model is cut off: it needs at least {} bytes, but the file has {}", *size, bytes.size());
    }
    fail("the ONNX model is damaged or cut off: it is not valid protobuf");
  }
  if (!model.has_graph()) fail("the ONNX model has no graph; it may be cut off");
  return model;
}

int64_t standard_opset(const schema::Model& model, const std::filesystem::path& path) {
  const auto& sets = model.opset_import();
  const auto found = std::find_if(sets.begin(), sets.end(), [](const schema::OperatorSet& set) {
    return is_standard_domain(set.domain());
  });
  if (found == sets.end()) fail("the ONNX model does not give its opset; it may be cut off");
  const int64_t opset = found->version();
  if (opset < kOldestOpset)
    fail("its opset is {}, and the oldest that is supported is {}", opset, kOldestOpset);
  if (opset > kNewestOpset) {
    log_warning("{}: its opset is {}; the operators are read as in {}, the newest that is known",
                path.string(), opset, kNewestOpset);
  }
  return opset;
}

}  // namespace

bool recognises(std::string_view bytes) {
  // There is no magic, but writers put the fields in order: a small ir_version, then text, the model's
  // version or the graph. UFF models and ONNX's tensor files start alike, but go on with another number.
  constexpr std::string_view kSecondTags = "\x12\x1A\x22\x28\x32\x3A\x42";
  return bytes.size() > 2 && bytes[0] == '\x08' && static_cast<uint8_t>(bytes[1]) < 64 &&
         kSecondTags.find(bytes[2]) != std::string_view::npos;
}

ImportedModel read_model(const ModelSource& source) {
  if (!source.weights_path.empty()) {
    fail("{}: no weights file is needed, since {} is an ONNX model and has its own",
         source.weights_path.string(), source.path.string());
  }
  return with_subject(source.path.string(), [&]() -> ImportedModel {
    schema::Model model = parse_model(source.bytes);
    check_node_count(model.graph().node_size(), "nodes");
    inline_functions(model);
    check_operators(model.graph());
    TensorReader tensors(source.path.parent_path());
    Graph graph = convert_graph(model.graph(), standard_opset(model, source.path), tensors);
    for (const schema::Entry& entry : model.metadata_props()) {
      graph.metadata["onnx." + entry.key()] = entry.value();
      if (entry.key() != "names") continue;
      if (const std::optional<std::string> labels = parse_class_names(entry.value())) {
        graph.metadata["labels"] = *labels;
      } else {
        log_warning("{}: its metadata 'names' is not a list of class names, and is ignored",
                    source.path.string());
      }
    }
    return {.graph = std::move(graph), .weights_hash = tensors.external_data_hash()};
  });
}

}  // namespace kiln::onnx
