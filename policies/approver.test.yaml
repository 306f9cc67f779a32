policy:
  source: |
    #include "forebear/approver.dl"
    AllowTool("refund").  ApproverNeedsRole("refund", "manager").  ApproverNeedsRole("refund", "owner").
    AllowTool("pay").     ApproverNotRequester("pay").
principal: clerk

scenarios:
  - name: nothing is judged before someone approves
    call: {tool: refund}
    expect: allow
  - name: one of the roles
    call: {tool: refund, facts: [[forebear.approver, boss], [forebear.approver_role, owner]]}
    expect: allow
  - name: another role
    call: {tool: refund, facts: [[forebear.approver, boss], [forebear.approver_role, clerk]]}
    expect: deny
    reason: lacks a role
  - name: someone else
    call: {tool: pay, facts: [[forebear.approver, boss]]}
    expect: allow
  - name: the requester
    call: {tool: pay, facts: [[forebear.approver, clerk]]}
    expect: deny
  - name: the person for whom a service asked
    entity: dana
    call: {tool: pay, facts: [[forebear.approver, dana]]}
    expect: deny
  - name: nobody known
    call: {tool: pay, facts: [[forebear.approver, ""]]}
    expect: deny
