# Installs the C++ client, as the component `client`, for find_package(spectrad).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Users include "spectrad/client.h": paths such as client/ and kernels/ are not ours to take in
# their include folders. The example in this tree includes the same copies.
set(include_dir ${PROJECT_BINARY_DIR}/include)
foreach(header client/cpp/client.h client/cpp/tensor.h kernels/tensor/dtype.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(REGEX REPLACE "#include \"(client/cpp|kernels/tensor)/" "#include \"spectrad/" text
    "${text}")
  cmake_path(GET header FILENAME name)
  file(CONFIGURE OUTPUT ${include_dir}/spectrad/${name} CONTENT "@text@" @ONLY)
endforeach()
target_include_directories(spectrad_log_mel PRIVATE ${include_dir})
target_include_directories(spectrad_strongest_bin PRIVATE ${include_dir})

install(DIRECTORY ${include_dir}/spectrad TYPE INCLUDE COMPONENT client)
install(
  FILES ${PROJECT_SOURCE_DIR}/proto/spectrad/v1/spectral.proto
    ${PROJECT_BINARY_DIR}/proto/spectrad/v1/spectral.pb.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spectrad/v1 COMPONENT client)

target_compile_features(spectrad_client INTERFACE cxx_std_20)
set_target_properties(spectrad_client PROPERTIES EXPORT_NAME client)
set_target_properties(spectrad_proto PROPERTIES EXPORT_NAME internal_proto)
set_target_properties(spectrad_grpc_proto PROPERTIES EXPORT_NAME internal_grpc_proto)
set_target_properties(spectrad_tensor PROPERTIES EXPORT_NAME internal_tensor)
install(TARGETS spectrad_client spectrad_grpc_proto spectrad_proto spectrad_tensor
  EXPORT spectrad-targets
  ARCHIVE COMPONENT client
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/spectrad)
set(package_files ${PROJECT_BINARY_DIR}/package-files/spectrad-config)
configure_file(${CMAKE_CURRENT_LIST_DIR}/spectrad-config.cmake.in ${package_files}.cmake @ONLY)
write_basic_package_version_file(${package_files}-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT spectrad-targets NAMESPACE spectrad:: DESTINATION ${package_dir} COMPONENT client)
install(FILES ${package_files}.cmake ${package_files}-version.cmake
  DESTINATION ${package_dir} COMPONENT client)
