kiln_add_test(vision_decoders SOURCES darknet_test.cpp tables_test.cpp yolo_test.cpp USES kiln_vision)
