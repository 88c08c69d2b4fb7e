spectrad_library(spectrad_fuzz_targets
  SOURCES files.cc request.cc socket.cc
  DEPS spectrad_cpu spectrad_formats spectrad_local)

spectrad_test(fuzz_inputs_test SOURCES fuzz_inputs_test.cc DEPS spectrad_fuzz_targets)
target_compile_definitions(fuzz_inputs_test PRIVATE INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")

if(SPECTRAD_SANITIZE STREQUAL fuzzer)
  foreach(target Request Socket Npy Sigmf Text Wav)
    string(TOLOWER fuzz_${target} name)
    spectrad_executable(${name} SOURCES libfuzzer.cc DEPS spectrad_fuzz_targets)
    target_compile_definitions(${name} PRIVATE TARGET=Fuzz${target})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  target_compile_definitions(fuzz_request PRIVATE MUTATOR=MutateRequest)
endif()
