"""XML ↔ JSON. A schema compiles into tables (`model`), which drive a reader, a writer and a JSON Schema."""
