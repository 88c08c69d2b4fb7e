#include "server/serve.h"

int main(int argc, char** argv) { return spectrad::Serve(argc, argv); }
