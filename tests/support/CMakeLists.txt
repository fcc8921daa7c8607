add_library(kiln_test_support STATIC support.cpp)
target_include_directories(kiln_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(kiln_test_support PRIVATE KILN_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(kiln_test_support PUBLIC kiln_base GTest::gtest)
