version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
# scripts/lint.sh compares the proto with proto/released.binpb, its image at the last release. That
# needs no git history. On releasing additions, protect them too:
#   buf build --exclude-source-info -o proto/released.binpb
breaking:
  use:
    - FILE
