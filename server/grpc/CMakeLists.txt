set(generated)
foreach(name health reflection)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/generated/server/grpc/standard/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND ${CMAKE_COMMAND} -E make_directory generated
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=generated
      ${CMAKE_CURRENT_SOURCE_DIR}/standard/${name}.proto
    DEPENDS standard/${name}.proto)
  list(APPEND generated ${stem}.pb.cc)
endforeach()
add_custom_target(spectrad_standard_generated DEPENDS ${generated})
add_dependencies(spectrad_generated spectrad_standard_generated)

add_library(spectrad_standard_proto STATIC ${generated})
set_target_properties(spectrad_standard_proto PROPERTIES UNITY_BUILD OFF)
add_dependencies(spectrad_standard_proto spectrad_standard_generated)
target_include_directories(spectrad_standard_proto SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(spectrad_standard_proto PUBLIC protobuf::libprotobuf)

spectrad_library(spectrad_standby SOURCES standby.cc DEPS spectrad_threads)

# gRPC's settings and threads, which the benchmarks' echo server shares.
spectrad_library(spectrad_transport
  SOURCES acceptor.cc burst.cc endpoint.cc engine.cc transport.cc
  DEPS spectrad_batching spectrad_machine spectrad_port spectrad_standby gRPC::grpc++)

spectrad_library(spectrad_grpc
  SOURCES call.cc compute_stream.cc connection.cc connection_limit.cc connections.cc server.cc
    service.cc upload_estimate.cc standard/health.cc standard/reflection.cc
  DEPS spectrad_core spectrad_standard_proto spectrad_tls spectrad_transport)
