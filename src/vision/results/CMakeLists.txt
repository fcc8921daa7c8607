target_sources(kiln_vision PRIVATE
  box_index.cpp classifier.cpp clustering.cpp conventions.cpp custom_parsers.cpp detections.cpp geometry.cpp
  interpreter.cpp labels.cpp objects.cpp parser_library.cpp parser_names.cpp parser_releases.cpp plate.cpp
  reader.cpp segmentation.cpp)
target_link_libraries(kiln_vision PUBLIC ${CMAKE_DL_LIBS})
