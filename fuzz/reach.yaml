# Nothing listens on port 9, so a call that gets as far as being sent fails at once.
targets:
  api: {address: "${FUZZ_TARGET:-http://127.0.0.1:9}", retries: 0}
  soap: {wsdl: kinds.wsdl, address: "${FUZZ_TARGET:-http://127.0.0.1:9}", retries: 0, expose: ["*"], reads: ["*"]}
  xml: {protocol: xml, address: "${FUZZ_TARGET:-http://127.0.0.1:9}", retries: 0}
  xmlrpc: {protocol: xmlrpc, address: "${FUZZ_TARGET:-http://127.0.0.1:9}", retries: 0}
  tcp: {protocol: tcp, address: "127.0.0.1:9", retries: 0, framing: {length_bytes: 2}, charset: gbk}

routes:
  - id: json
    target: api
    effect: read
    match: {path: "/json/{n}", keywords: [look up]}
    mask: [secret, "at.*"]
    params:
      properties:
        n: {type: integer, minimum: 0}
        tags: {type: array, items: {enum: [a, b]}}
        at: {properties: {x: {type: number}, day: {type: string, format: date}}}
        secret: {type: string}
    request: {method: POST, path: "/{n}", query: {q: "{tags}"}, headers: {X-Secret: "{secret}"}}
  - {id: open, target: api, effect: read, match: {path: /open/*, when: "n != '2'"}, strip_prefix: /open}
  - {id: closed, target: api, effect: read, match: {path: /open/closed/*}, allow: "params.n > `1`"}
  - {id: xml, target: xml, effect: read, request: {root: r}}
  - {id: xmlrpc, target: xmlrpc, effect: read, request: {operation: echo, body: ["{value}"]}}
  - id: tcp
    target: tcp
    effect: read
    request:
      fields: [{name: status, type: u16}, {name: word, size: 4}, {type: u8, size_of: rest}, {name: rest}]
      reply: [{name: status, type: u16}, {name: word, size: 4}, {name: length, type: u8}, {name: rest, size: length}]
