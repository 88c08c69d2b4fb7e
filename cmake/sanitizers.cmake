# The flags for SPECTRAD_SANITIZE. `address` includes undefined behaviour, and `fuzzer` both.

set(sanitizers ${SPECTRAD_SANITIZE})
if(NOT SPECTRAD_SANITIZE STREQUAL thread)
  set(sanitizers address,undefined,float-cast-overflow)
  # Abseil's and protobuf's containers must be laid out as in the prebuilt libraries, which do not
  # tell the sanitizer what they use.
  add_compile_options(-U__SANITIZE_ADDRESS__ -Wno-builtin-macro-redefined "-D__has_feature(x)=0")
endif()
# Only a fuzzer runs for longer than it takes to build.
set(optimization -O0)
if(SPECTRAD_SANITIZE STREQUAL fuzzer)
  set(optimization -O1)
  string(APPEND sanitizers ,fuzzer-no-link)
endif()

# The prebuilt Abseil links only with NDEBUG, and with GCC's names for its templates.
set(CMAKE_CXX_FLAGS_RELEASE "${optimization} -gline-tables-only -DNDEBUG -fclang-abi-compat=17")
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=${sanitizers})
add_compile_definitions(SPECTRAD_SANITIZED)
