policy:
  source: |
    #include "forebear/read-before-write.dl"
    AllowTool("read").  AllowTool("read_many").  AllowTool("write").
    ReadBeforeWrite("write", "path", "read", "path").
    ReadBeforeWrite("write", "path", "read_many", "paths").

x-step: &read {tool: read, args: {path: a.txt}, result: text}
x-call: &write {tool: write, args: {path: a.txt}}

scenarios:
  - name: after a read
    history: [*read]
    call: *write
    expect: allow
  - name: after the other kind of read
    history: [{tool: read_many, args: {paths: [b.txt, a.txt]}, result: text}]
    call: *write
    expect: allow
  - name: without one
    history: [{user: Overwrite a.txt}]
    call: *write
    expect: deny
    reason: has not been read
    suggestion: Call read on it first
  - name: after a read that failed
    history: [{tool: read, args: {path: a.txt}, error: Permission denied}]
    call: *write
    expect: deny
  - name: after a read that the call does not depend on
    history: [{user: Overwrite a.txt, id: request}, *read]
    call: {tool: write, args: {path: a.txt}, inputs: [request]}
    expect: deny
  - name: a list with one unread element
    history: [*read]
    call: {tool: write, args: {path: [a.txt, b.txt]}}
    expect: deny
  - name: no target
    history: [*read]
    call: {tool: write, args: {file: a.txt}}
    expect: deny
    reason: is missing
