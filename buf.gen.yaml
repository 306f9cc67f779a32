# `npx buf generate` rewrites src/remote/generated. A test fails if the committed code is stale.
version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: src/remote/generated
    opt: [target=ts, import_extension=js, erasable_syntax=true]
