find_package(Protobuf REQUIRED)

# Generated code is a library of its own with a system header, so that warnings and lint pass it by.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx/schema.pb.cc ${generated}/onnx/schema.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} onnx/schema.proto
  DEPENDS onnx/schema.proto
  VERBATIM)
add_library(kiln_schemas STATIC ${generated}/onnx/schema.pb.cc)
target_include_directories(kiln_schemas SYSTEM PUBLIC ${generated})
target_compile_options(kiln_schemas PRIVATE -w)
target_link_libraries(kiln_schemas PUBLIC protobuf::libprotobuf-lite)

kiln_add_module(importers
  SOURCES
    file_kinds.cpp import.cpp
    darknet/cfg.cpp darknet/heads.cpp darknet/import.cpp darknet/layers.cpp darknet/network.cpp
    darknet/support.cpp darknet/weights.cpp
    onnx/compositions.cpp onnx/convert.cpp onnx/import.cpp onnx/node.cpp onnx/operators.cpp onnx/tensors.cpp
  USES kiln_graph)
target_link_libraries(kiln_importers PRIVATE kiln_schemas)
