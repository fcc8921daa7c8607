kiln_add_test(image SOURCES image_test.cpp USES kiln_image)

add_library(kiln_frame_cases STATIC frame_cases.cpp)
target_link_libraries(kiln_frame_cases PUBLIC kiln_image kiln_test_support)
# Unoptimised, its plain loops take ten seconds.
target_compile_options(kiln_frame_cases PRIVATE -O1)
kiln_add_test(frames SOURCES frames_test.cpp USES kiln_frame_cases)
