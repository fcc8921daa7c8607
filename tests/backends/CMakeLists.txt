add_library(kiln_harness STATIC cases.cpp depthwise_cases.cpp gathering_cases.cpp int8_cases.cpp harness.cpp ordering_cases.cpp 
  schedule_cases.cpp stem_cases.cpp transformer_cases.cpp)
target_link_libraries(kiln_harness PUBLIC kiln_engine kiln_test_support)

kiln_add_test(tactics SOURCES tactics_test.cpp USES kiln_harness)

add_subdirectory(cpu)
add_subdirectory(cuda)
