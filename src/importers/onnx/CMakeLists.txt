kiln_add_schema(onnx)
target_sources(kiln_importers PRIVATE
  attention.cpp class_names.cpp compositions.cpp convert.cpp functions.cpp gathering.cpp import.cpp node.cpp
  normalization.cpp operators.cpp ordering.cpp positions.cpp quantization.cpp tensors.cpp)
