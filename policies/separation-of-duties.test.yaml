policy:
  source: |
    #include "forebear/separation-of-duties.dl"
    AllowTool("submit").  AllowTool("approve").  AllowTool("get_invoice").  AllowTool("pay").
    SeparateAgents("approve", "invoice", "submit", "id").
    SeparatePeople("pay", "invoice", "get_invoice", "id", "author").
principal: alice

x-step: &submit {tool: submit, args: {id: 7}, result: done, agent: clerk}
x-calls:
  - &approve {tool: approve, args: {invoice: "7"}, agent: auditor}
  - &pay {tool: pay, args: {invoice: 7}}

scenarios:
  - name: another agent approves
    history: [*submit]
    call: *approve
    expect: allow
  - name: the same agent
    history: [*submit]
    call: {tool: approve, args: {invoice: 7}, agent: clerk}
    expect: deny
    reason: other than the one
  - name: an agent that also submitted it
    history: [*submit, {tool: submit, args: {id: 7}, result: done, agent: auditor}]
    call: *approve
    expect: deny
  - name: an approver with no name
    history: [*submit]
    call: {tool: approve, args: {invoice: 7}}
    expect: deny
  - name: a submitter with no name
    history: [{tool: submit, args: {id: 7}, result: done}]
    call: *approve
    expect: deny
  - name: an item that nobody submitted
    history: [*submit]
    call: {tool: approve, args: {invoice: [7, 8]}, agent: auditor}
    expect: deny
    reason: submit has not been done
  - name: no item
    history: [*submit]
    call: {tool: approve, agent: auditor}
    expect: deny
    reason: is missing
  - name: someone else's invoice
    history: [{tool: get_invoice, args: {id: 7}, result: {author: bob}}]
    call: *pay
    expect: allow
  - name: the user's own
    history: [{tool: get_invoice, args: {id: 7}, result: {author: Alice}}]
    call: *pay
    expect: deny
    reason: is the author
  - name: a session that does not say who the user is
    principal: local
    history: [{tool: get_invoice, args: {id: 7}, result: {author: bob}}]
    call: *pay
    expect: deny
    reason: principal
  - name: the record of another invoice
    history: [{tool: get_invoice, args: {id: 8}, result: {author: bob}}]
    call: *pay
    expect: deny
    reason: not known
  - name: a record with no author
    history: [{tool: get_invoice, args: {id: 7}, result: {author: ""}}]
    call: *pay
    expect: deny
