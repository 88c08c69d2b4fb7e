# Generates C++ for the programs, and lays out python/ for the tests and benchmarks.
set(proto ${CMAKE_CURRENT_SOURCE_DIR}/spectrad/v1/spectral.proto)
set(cpp ${CMAKE_CURRENT_BINARY_DIR}/spectrad/v1/spectral)
set(python_dir ${PROJECT_BINARY_DIR}/python)
set(python ${python_dir}/spectrad/v1/spectral_pb2)

add_custom_command(
  OUTPUT ${cpp}.pb.cc ${cpp}.pb.h ${cpp}.grpc.pb.cc ${cpp}.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${proto}
    --cpp_out=${CMAKE_CURRENT_BINARY_DIR} --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
  DEPENDS ${proto})
add_custom_target(spectrad_generated DEPENDS ${cpp}.pb.h)

# The messages alone, for the compiler and the server's core, which must not depend on gRPC.
add_library(spectrad_proto STATIC ${cpp}.pb.cc)
add_dependencies(spectrad_proto spectrad_generated)
target_include_directories(spectrad_proto SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(spectrad_proto PUBLIC protobuf::libprotobuf)

add_library(spectrad_grpc_proto STATIC ${cpp}.grpc.pb.cc)
target_link_libraries(spectrad_grpc_proto PUBLIC spectrad_proto gRPC::grpc++)

if(SPECTRAD_TESTS)
  # The package as pip would install it, with protoc's stubs beside it in spectrad.v1.
  set(descriptor ${python_dir}/spectrad/spectral.binpb)
  add_custom_command(
    OUTPUT ${python}.py ${python}_grpc.py ${descriptor}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${python_dir}/spectrad
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${proto}
      --python_out=${python_dir} --grpc_out=${python_dir} --descriptor_set_out=${descriptor}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin>
    DEPENDS ${proto})
  file(CONFIGURE OUTPUT ${python_dir}/spectrad.dist-info/METADATA
    CONTENT "Metadata-Version: 2.1\nName: spectrad\nVersion: ${PROJECT_VERSION}\n")
  set(sources ${PROJECT_SOURCE_DIR}/client/python)
  file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${sources} ${sources}/spectrad/*.py)
  foreach(module IN LISTS modules ITEMS spectrad/py.typed)
    add_custom_command(
      OUTPUT ${python_dir}/${module}
      COMMAND ${CMAKE_COMMAND} -E copy ${sources}/${module} ${python_dir}/${module}
      DEPENDS ${sources}/${module})
    list(APPEND copies ${python_dir}/${module})
  endforeach()
  add_custom_target(spectrad_python ALL DEPENDS ${python}.py ${copies})
endif()
