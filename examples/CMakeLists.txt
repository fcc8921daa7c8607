add_executable(example-detect detect.cpp)
target_link_libraries(example-detect PRIVATE tensorkiln)
