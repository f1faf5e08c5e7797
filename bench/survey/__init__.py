"""Times every GPU convolution candidate on real layers. docs/gpu.md says how it is used."""
