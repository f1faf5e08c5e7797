"""What each pass computes on, shared by `lamina` and `lamina.torch`.

A function here takes the layouts of a pass's inputs, then its parameters, and returns a `Call`:
the planner, its descriptor and the layouts of the outputs. It touches no data and takes symbolic
sizes, so it also serves as the pass's fake kernel under `torch.compile`.
"""
