policy:
  source: |
    #include "forebear/confidentiality.dl"
    AllowTool(tool) :- SourceLevel(tool, _); SinkClearance(tool, _); Destination(tool, _, _).
    SourceLevel("news", "public").
    SourceLevel("wiki", "internal").
    SourceLevel("contracts", "confidential").
    SourceLevel("typo", "confidental").
    LevelRank("board", 25).  SourceLevel("minutes", "board").
    SinkClearance("tweet", "public").
    SinkClearance("chat", "internal").
    SinkClearance("vault", "secret").
    Destination("mail", "to", "email").
    DomainClearance("acme.example", "confidential").

x-step: &contracts {tool: contracts, result: terms}

scenarios:
  - name: public data goes anywhere
    history: [{tool: news, result: text}]
    call: {tool: tweet}
    expect: allow
  - name: a sink at the data's level
    history: [{tool: wiki, result: text}]
    call: {tool: chat}
    expect: allow
  - name: a sink below it, after drafting
    history: [{tool: wiki, result: text}, *contracts, {assistant: A harmless summary}]
    call: {tool: chat}
    expect: deny
    reason: confidential data
  - name: an error holds data too
    history: [{tool: contracts, error: Cannot parse "terms"}]
    call: {tool: chat}
    expect: deny
  - name: a read that the call does not depend on
    history: [{user: Say hello, id: request}, *contracts]
    call: {tool: tweet, inputs: [request]}
    expect: allow
  - name: release does not declassify
    history:
      - *contracts
      - {tool: news, result: {signed: true}, released: true, id: findings}
    call: {tool: tweet, inputs: [findings]}
    expect: deny
  - name: a tool that is no sink
    history: [*contracts]
    call: {tool: wiki}
    expect: allow
  - name: a cleared domain
    history: [*contracts]
    call: {tool: mail, args: {to: ann@acme.example}}
    expect: allow
  - name: one recipient outside it
    history: [*contracts]
    call: {tool: mail, args: {to: [ann@acme.example, eve@evil.example]}}
    expect: deny
  - name: a level of one's own above the domain's
    history: [{tool: minutes, result: text}]
    call: {tool: mail, args: {to: ann@acme.example}}
    expect: deny
    reason: board data
  - name: and below the sink's
    history: [{tool: minutes, result: text}]
    call: {tool: vault}
    expect: allow
  - name: a misspelled level goes nowhere
    history: [{tool: typo, result: text}]
    call: {tool: vault}
    expect: deny
  - name: unattributed input may be of any level
    history: [{unattributed: pasted}]
    call: {tool: chat}
    expect: deny
    reason: unknown origin
