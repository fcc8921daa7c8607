kiln_add_test(vision_results
  SOURCES clustering_test.cpp custom_parsers_test.cpp readers_test.cpp
  USES kiln_vision)

# Parser libraries as users have them, each built for a release of DeepStream.
set(parsers ${CMAKE_CURRENT_BINARY_DIR}/parsers)
function(add_parser_library name source)
  add_library(${name} SHARED ${source})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${parsers} SKIP_BUILD_RPATH ON
                                           CXX_VISIBILITY_PRESET default)
  add_dependencies(vision_results_test ${name})
endfunction()

foreach(release 4 6 9)
  add_parser_library(parsers_${release} parsers/parsers.cpp)
  target_compile_definitions(parsers_${release} PRIVATE RELEASE=${release})
endforeach()

# With an engine builder, which calls TensorRT. The loader does not find the stand-in for that.
add_parser_library(nvinfer_stand_in parsers/tensorrt.cpp)
add_parser_library(builder_linked parsers/builder.cpp)
target_link_libraries(builder_linked PRIVATE nvinfer_stand_in)
add_parser_library(builder_unlinked parsers/builder.cpp)
target_link_options(builder_unlinked PRIVATE LINKER:-z,lazy)

target_compile_definitions(vision_results_test PRIVATE PARSER_FOLDER="${parsers}")
