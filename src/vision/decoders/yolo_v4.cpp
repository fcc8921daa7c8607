// YOLOv4 as pytorch-YOLOv4 exports it: corners in fractions of the input, and a score for each class.
#include "vision/decoders/families.h"
#include "vision/decoders/table_decoder.h"

namespace kiln {

bool is_yolo_v4(const NetworkView& network) {
  return network.outputs.size() == 2 && network.outputs[0].name == "boxes" &&
         network.outputs[1].name == "confs";
}

DecoderPointer make_yolo_v4(const NetworkView& network) {
  // Three parsers have the one name: for Darknet's files, for the export, and for that with BatchedNMS added.
  if (is_darknet(network)) return make_darknet(network);
  if (network.outputs.size() == 4) return make_batched_nms(network);
  const bool has_two = network.outputs.size() == 2;
  const std::optional<Table> boxes = has_two ? network.outputs[0].table_of(4) : std::nullopt;
  const std::optional<Table> scores = has_two ? network.outputs[1].table() : std::nullopt;
  if (!boxes || !scores || boxes->rows != scores->rows) {
    network.refuse("Nx4 boxes and NxC scores, the four outputs of BatchedNMS, or a Darknet model");
  }
  return make_table_decoder({.name = "YOLOv4",
                             .rows = boxes->rows,
                             .box = boxes->field(0, 4),
                             .format = {BoxForm::kCorners, BoxUnit::kFractions,
                                        network.is_named() ? Edges::kClamped : Edges::kOpen},
                             .scores = scores->field(0, scores->columns)},
                            network);
}

}  // namespace kiln
