"""The compiler's back end on each device named, found through its entry point, against PyTorch."""

import copy
import sys

import torch
from torch import nn

for device in sys.argv[1:]:
    stock = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).to(
        device, torch.float64
    )
    ours = copy.deepcopy(stock)
    compiled = torch.compile(ours, backend="lamina", fullgraph=True)
    x = torch.randn(2, 3, 9, 8, dtype=torch.float64, device=device)
    dy = torch.randn_like(stock(x))

    def step(model, x=x, dy=dy):
        y = model(x)
        return y, torch.autograd.grad(y, [*model.parameters()], dy)

    torch.testing.assert_close(step(compiled), step(stock))
    with torch.autograd.profiler.profile() as profile:
        step(compiled)
    assert any(event.name.startswith("lamina::") for event in profile.function_events)
    print(f"{device} is right under PyTorch {torch.__version__}, with {sys.modules['lamina']}")
