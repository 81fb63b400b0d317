#!/usr/bin/env python3
"""Runs PyTorch's twin of a head from the start that heads.ts wrote, and writes what came out beside it."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from layout import flatten, load, views

sys.path.insert(0, str(Path(__file__).parent.parent / "peers"))
from heads import FRAMES, STRONG, WEAK, BiGru, Linear, MeanTeacher  # noqa: E402

folder = Path(sys.argv[1])
case = json.loads((folder / "case.json").read_text())
read = lambda name, *shape: torch.from_numpy(np.fromfile(folder / name, np.float32)).reshape(*shape)
x = read("x", -1, case["inputFrames"], case["width"])
strong, weak = read("strong", STRONG, FRAMES, -1), read("weak", WEAK, -1)
model = {"bigru": BiGru, "linear": Linear}[case["head"]](case["width"], case["classes"], tuned=False)


def write(name: str, tensors: list[torch.Tensor]) -> None:
    flatten(tensors).tofile(folder / f"torch.{name}")


own = load(model, case["names"], read("weights", -1))
frames, clip = model(x)
write("frames", [frames])
write("clip", [clip])
trainer, losses = MeanTeacher(model, case["warmupSteps"]), []
for step in range(case["steps"]):
    losses.append(trainer.step(x, strong, weak))
    if step == 0:
        write("gradient", views(case["names"], {name: p.grad for name, p in model.named_parameters()}))
write("losses", losses)
write("weights", own)
write("average", views(case["names"], dict(trainer.teacher.named_parameters())))
