"""The Python SDK: `Gateway` runs the pipeline in this process, and `Client` calls one that runs elsewhere."""
