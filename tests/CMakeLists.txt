find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(kernels)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(bench)
