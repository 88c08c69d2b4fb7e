"""./dev, the scripts and the CMake files."""
