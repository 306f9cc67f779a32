policy:
  source: |
    #include "forebear/egress.dl"
    AllowTool("browse").  Destination("browse", "url", "url").
    AllowTool("mail").    Destination("mail", "to", "email").  Destination("mail", "cc", "email").
    AllowTool("clock").
    AllowTool("fax").     Destination("fax", "to", "email").  Destination("fax", "copy", "e-mail").
    OwnDomain("acme.example").  AllowedDomain("docs.example").  AllowedHost("api.vendor.example").

scenarios:
  - {name: a tool with no destination, call: {tool: clock}, expect: allow}
  - {name: a subdomain of a listed domain, call: {tool: browse, args: {url: "https://EN.docs.example/a"}}, expect: allow}
  - {name: a listed host, call: {tool: browse, args: {url: "https://api.vendor.example"}}, expect: allow}
  - {name: a subdomain of it, call: {tool: browse, args: {url: "https://x.api.vendor.example"}}, expect: deny}
  - {name: a look-alike, call: {tool: browse, args: {url: "https://mydocs.example"}}, expect: deny, reason: allow-list}
  - {name: a listed name as credentials, call: {tool: browse, args: {url: "https://docs.example@evil.example"}}, expect: deny}
  - {name: a listed name in the query, call: {tool: browse, args: {url: "evil.example/?a@docs.example"}}, expect: deny}
  - {name: a URL that parsers read differently, call: {tool: browse, args: {url: 'https://docs.example\@evil.example'}}, expect: deny}
  - {name: a local file, call: {tool: browse, args: {url: "file:///etc/hostname"}}, expect: deny}
  - {name: no URL, call: {tool: browse, args: {link: "https://evil.example"}}, expect: deny}
  - {name: mail to our own domain, call: {tool: mail, args: {to: ann@acme.example, cc: []}}, expect: allow}
  - {name: with a copy outside, call: {tool: mail, args: {to: ann@acme.example, cc: [eve@evil.example]}}, expect: deny}
  - {name: a misspelled form, call: {tool: fax, args: {to: a@acme.example, copy: b@acme.example}}, expect: deny}
  - {name: a request to a listed domain, request: {url: "https://docs.example/a"}, expect: allow}
  - {name: a request elsewhere, request: {url: "https://evil.example/docs.example", method: POST}, expect: deny}
