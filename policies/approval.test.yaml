policy:
  source: |
    #include "forebear/approval.dl"
    AllowTool("refund").  AllowTool("close").  AllowTool("order").  AllowTool("batch").
    AlwaysAsk("close").
    AskAbove("refund", "amount", 100).  AskAboveTotal("refund", "amount", 250).
    AskAbove("order", "lines[*].price", 9.99).
    AskAboveTotal("batch", "amounts[*]", 100).

x-step: &refund {tool: refund, args: {amount: 100}, result: done}

scenarios:
  - {name: at the limit, call: {tool: refund, args: {amount: 100}}, expect: allow}
  - {name: a cent above it, call: {tool: refund, args: {amount: 100.01}}, expect: ask, reason: above the limit}
  - {name: a number as text, call: {tool: refund, args: {amount: "1e6"}}, expect: ask, reason: not a number}
  - {name: a number in a list, call: {tool: refund, args: {amount: [5000]}}, expect: ask}
  - {name: a negative amount, call: {tool: refund, args: {amount: -5000}}, expect: ask}
  - {name: a null amount, call: {tool: refund, args: {amount: null}}, expect: ask}
  - {name: no amount, call: {tool: refund, args: {total: 5000}}, expect: ask}
  - {name: every line within the limit, call: {tool: order, args: {lines: [{price: 9.99}, {price: 1}]}}, expect: allow}
  - {name: one line above it, call: {tool: order, args: {lines: [{price: 1}, {price: 10}]}}, expect: ask}
  - {name: a tool that always asks, call: {tool: close}, expect: ask, reason: close needs approval}
  - {name: a total over a wildcard always asks, call: {tool: batch, args: {amounts: [60, 60]}}, expect: ask}
  - name: equal amounts add up
    history: [*refund, *refund]
    call: {tool: refund, args: {amount: 51}}
    expect: ask
    reason: total
  - name: up to the total
    history: [*refund, *refund]
    call: {tool: refund, args: {amount: 50}}
    expect: allow
  - name: a failed call adds nothing
    history: [*refund, {tool: refund, args: {amount: 100}, error: declined}]
    call: {tool: refund, args: {amount: 100}}
    expect: allow
  - name: a negative amount does not lower the total
    history: [*refund, *refund, {tool: refund, args: {amount: -500}, result: done, approvedBy: bob}]
    call: {tool: refund, args: {amount: 51}}
    expect: ask
  - name: calls that this one does not depend on count too
    history: [{user: Refund, id: request}, *refund, *refund]
    call: {tool: refund, args: {amount: 51}, inputs: [request]}
    expect: ask
