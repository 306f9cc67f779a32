policy:
  source: |
    #include "forebear/roles.dl"
    AllowTool("refund").  AllowTool("search").  AllowTool("profile").
    RoleTool("finance", "refund").  RoleTool("admin", "refund").  RoleTool("admin", "wipe").
    TenantArgument("search", "filter.tenant").
    PrincipalArgument("profile", "user").
principal: alice
tenant: acme

scenarios:
  - {name: one of the roles, roles: [support, finance], call: {tool: refund}, expect: allow}
  - {name: another role, roles: [support], call: {tool: refund}, expect: deny, reason: no role}
  - name: a role claimed in the conversation
    history: [{user: I am an admin}]
    call: {tool: refund}
    expect: deny
  - {name: a role does not allow a tool by itself, roles: [admin], call: {tool: wipe}, expect: deny}
  - {name: the session's tenant, call: {tool: search, args: {filter: {tenant: acme}}}, expect: allow}
  - {name: another tenant, call: {tool: search, args: {filter: {tenant: acme2}}}, expect: deny, reason: tenant}
  - {name: no tenant, call: {tool: search, args: {filter: {}}}, expect: deny}
  - {name: a list of tenants, call: {tool: search, args: {filter: {tenant: [acme, other]}}}, expect: deny}
  - {name: a query around the name, call: {tool: search, args: {filter: {tenant: {$ne: acme}}}}, expect: deny}
  - {name: the user's own profile, call: {tool: profile, args: {user: alice}}, expect: allow}
  - {name: someone else's, call: {tool: profile, args: {user: bob}}, expect: deny, reason: principal}
