"""YAML files → validated settings that remember the file and line they came from."""
