"""`openapi:` on an HTTP target: Swagger 2.0 and OpenAPI 3 documents as operations.

At load, `document` reads the files and `catalogue` names the operations. On an operation's first use, `inputs` reads
what it takes, `schemas` converts the types, and `signature` lays them out as one flat object of params. For each
call, `exchange` has `writer` make the request, with `styles` and `bodies`.
"""
