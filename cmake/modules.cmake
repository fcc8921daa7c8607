# kiln_add_module(NAME SOURCES file... USES target...)
# One layer of the library, as the static library kiln_NAME. USES lists what the layer may depend on.
function(kiln_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(kiln_${name} STATIC ${arg_SOURCES})
  target_include_directories(kiln_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(kiln_${name} PUBLIC ${arg_USES})
  set_property(GLOBAL APPEND PROPERTY KILN_MODULES kiln_${name})
endfunction()

# kiln_add_test(NAME SOURCES file... USES target...)
# A GoogleTest program, NAME_test.
function(kiln_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_USES} kiln_test_support GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
endfunction()
