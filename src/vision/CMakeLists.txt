kiln_add_module(vision
  SOURCES annotate.cpp detector.cpp labels.cpp suppression.cpp yolo.cpp
  USES kiln_builder kiln_image nlohmann_json::nlohmann_json)

foreach(folder config decoders engines frames results streams)
  add_subdirectory(${folder})
endforeach()
