target_sources(kiln_vision PRIVATE
  box_decoder.cpp box_reader.cpp darknet.cpp deepstream_yolo.cpp detectnet.cpp detr.cpp masks.cpp network_view.cpp
  nms_outputs.cpp rcnn.cpp ssd.cpp table_decoder.cpp ultralytics.cpp yolo_v4.cpp)
