// The families of detectors, a file for each. `is_*` recognises a network that no parser was named for;
// `make_*` checks the outputs in full.
#pragma once

#include "vision/decoders/network_view.h"

namespace kiln {

using DecoderPointer = std::unique_ptr<BoxDecoder>;

// darknet.cpp
bool is_darknet(const NetworkView& network);
DecoderPointer make_darknet(const NetworkView& network);

// deepstream_yolo.cpp
bool is_deepstream_yolo(const NetworkView& network);
DecoderPointer make_deepstream_yolo(const NetworkView& network);
DecoderPointer make_deepstream_yolo_e(const NetworkView& network);

// detectnet.cpp
bool is_detectnet(const NetworkView& network);
DecoderPointer make_detectnet(const NetworkView& network);
DecoderPointer make_detectnet_resnet(const NetworkView& network);

// detr.cpp
bool is_detr(const NetworkView& network);
bool is_deformable_detr(const NetworkView& network);
DecoderPointer make_detr(const NetworkView& network);
DecoderPointer make_deformable_detr(const NetworkView& network);
DecoderPointer make_tao_detr(const NetworkView& network);

// nms_outputs.cpp
bool is_batched_nms(const NetworkView& network);
bool is_efficient_nms(const NetworkView& network);
bool is_efficientdet(const NetworkView& network);
bool is_tensorflow_ssd(const NetworkView& network);
DecoderPointer make_batched_nms(const NetworkView& network);
DecoderPointer make_efficient_nms(const NetworkView& network);
DecoderPointer make_efficientdet(const NetworkView& network);
DecoderPointer make_tensorflow_ssd(const NetworkView& network);

// rcnn.cpp
bool is_faster_rcnn(const NetworkView& network);
bool is_mask_rcnn(const NetworkView& network);
DecoderPointer make_faster_rcnn(const NetworkView& network);
DecoderPointer make_mask_rcnn(const NetworkView& network);

// ssd.cpp
bool is_ssd(const NetworkView& network);
DecoderPointer make_ssd(const NetworkView& network);
DecoderPointer make_tao_ssd(const NetworkView& network);

// ultralytics.cpp
/// By its metadata.
bool is_ultralytics(const NetworkView& network);
/// These two by their shapes alone.
bool is_yolo_v5(const NetworkView& network);
bool is_yolo_v8(const NetworkView& network);
DecoderPointer make_ultralytics(const NetworkView& network);
DecoderPointer make_yolo_v5(const NetworkView& network);
DecoderPointer make_yolo_v8(const NetworkView& network);
DecoderPointer make_yolo_v10(const NetworkView& network);

// yolo_v4.cpp
bool is_yolo_v4(const NetworkView& network);
DecoderPointer make_yolo_v4(const NetworkView& network);

}  // namespace kiln
