"""ATen rules by op family. Every module here is imported, and its rules register themselves."""
