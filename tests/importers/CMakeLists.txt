add_library(kiln_onnx_cases STATIC onnx_cases.cpp)
target_link_libraries(kiln_onnx_cases PUBLIC kiln_importers kiln_schemas kiln_test_support)

kiln_add_test(importers SOURCES darknet_test.cpp onnx_test.cpp USES kiln_onnx_cases)
kiln_add_test(caffe SOURCES caffe_test.cpp USES kiln_importers kiln_schemas)
kiln_add_test(uff SOURCES uff_test.cpp USES kiln_importers kiln_schemas)
