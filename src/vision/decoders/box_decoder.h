// A detector's outputs become candidate boxes.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "image/sample_layout.h"
#include "kiln/engine.h"
#include "vision/candidate.h"
#include "vision/frames/rows.h"

namespace kiln {

/// What a decoder is told of an engine.
struct NetworkInfo {
  SampleLayout input;
  /// As Engine::outputs(), but with the shapes of one sample.
  std::vector<TensorInfo> outputs;
  std::map<std::string, std::string> metadata;
};

NetworkInfo network_info(const Engine& engine, const SampleLayout& input);

struct DecoderOptions {
  /// The lowest score that any class wants. Candidates below it may be left out.
  float threshold = 0;
  /// num-detected-classes, if it is known.
  std::optional<int> class_count;
  /// Whether a box is a candidate for each class that scores enough, as Darknet has it, or for its best
  /// alone. Decoders of other networks follow those networks' habit.
  bool keeps_every_class = false;
  bool wants_masks = false;
};

/// Immutable: any number of threads may share it.
class BoxDecoder {
 public:
  virtual ~BoxDecoder() = default;

  /// For people, such as "YOLOv8".
  virtual std::string name() const = 0;
  /// Nothing if the outputs do not tell.
  virtual std::optional<int> class_count() const = 0;
  /// Whether the network gives each object once, so that there is nothing to cluster.
  virtual bool is_end_to_end() const { return false; }

  virtual OutputRequest request() const = 0;
  /// Boxes are finite, and not clipped unless the network's own decoding does so.
  /// Fails only if the layout had to be assumed, and the numbers rule it out.
  virtual std::vector<Candidate> decode(const SampleOutputs& outputs) const = 0;
  /// The mask of a candidate from decode(); null without DecoderOptions::wants_masks, and for most networks.
  /// It is a step of its own so that only the survivors of clustering pay for one.
  virtual std::shared_ptr<const Mask> mask_of(const Candidate& /*candidate*/,
                                              const SampleOutputs& /*outputs*/) const {
    return nullptr;
  }
};

/// Whether a value of parse-bbox-func-name or parse-bbox-instance-mask-func-name needs no library.
bool is_built_in_box_parser(std::string_view name);

/// `parser_name` is built in, or empty to recognise the network by its outputs. Fails, with the outputs that
/// it expected and found, if they do not fit.
std::unique_ptr<BoxDecoder> create_box_decoder(std::string_view parser_name, const NetworkInfo& network,
                                               const DecoderOptions& options);

}  // namespace kiln
