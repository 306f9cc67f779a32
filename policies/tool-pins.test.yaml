policy:
  source: |
    #include "forebear/tool-pins.dl"
    IsAuthorized(idx) :- Call(idx, _).
    PinnedTool("search", "d1.s1").  PinnedTool("search", "d2.s1").

scenarios:
  - name: either pin holds
    call: {tool: search, facts: [[forebear.definition, d2, s1]]}
    expect: allow
  - name: another description
    call: {tool: search, facts: [[forebear.definition, d3, s1]]}
    expect: deny
    reason: The description of search changed
  - name: another schema
    call: {tool: search, facts: [[forebear.definition, d1, s2]]}
    expect: deny
    reason: The schema of search changed
  - name: both
    call: {tool: search, facts: [[forebear.definition, d3, s2]]}
    expect: deny
    reason: The description and schema of search changed
  - name: a tool with no pin
    call: {tool: list, facts: [[forebear.definition, d3, s2]]}
    expect: allow
