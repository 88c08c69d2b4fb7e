# The kinds of target in this project. Each takes NAME SOURCES ... DEPS ...

function(spectrad_set_up_target name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEPS" ${ARGN})
  target_sources(${name} PRIVATE ${arg_SOURCES})
  # Kernels are slow to compile and share few headers, so they gain nothing from a unity build.
  list(FILTER arg_SOURCES INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${arg_SOURCES} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(${name} PUBLIC ${arg_DEPS})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  # No contraction: whether a multiply and an add fuse must not depend on the loop around them.
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-sign-compare;-ffp-contract=off>"
    "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wthread-safety;-Werror=thread-safety>"
    # GCC gives these falsely: inside absl::InlinedVector, and in a unity build.
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized;-Wno-subobject-linkage>")
endfunction()

function(spectrad_library name)
  add_library(${name} STATIC)
  spectrad_set_up_target(${name} ${ARGN})
endfunction()

# An example or a benchmark, built into libexec/.
function(spectrad_executable name)
  add_executable(${name})
  spectrad_set_up_target(${name} ${ARGN})
endfunction()

# A program for users, built into bin/ and installed.
function(spectrad_program name)
  spectrad_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_compile_definitions(${name} PRIVATE SPECTRAD_VERSION="${PROJECT_VERSION}")
  install(TARGETS ${name})
endfunction()

# A GoogleTest program. ctest lists each of its tests, so one that skips is reported as skipped.
function(spectrad_test name)
  spectrad_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gmock_main)
  # Tests spend their time being compiled, not run.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endfunction()
