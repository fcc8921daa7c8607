kiln_add_test(image SOURCES image_test.cpp USES kiln_image)
