#!/usr/bin/env python3
"""PyTorch's twin of fine-tuning, on the PaSST class of hear21passt at toy size.

With an empty folder it saves the checkpoint there. With the case that tuning.ts then wrote, it writes what came out:
the adapters' values as pepe's flat vector, and the encoder's as checkpoints.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from encoders import TOY_PASST, passt_classes, quietly, randomise
from layout import flatten, load, views
from torch import nn

sys.path.insert(0, str(Path(__file__).parent.parent / "peers"))
from passt_sed import Adapters, Trainer  # noqa: E402

folder = Path(sys.argv[1])
passt = quietly(lambda: passt_classes()[0](stride=10, distilled=True, **TOY_PASST)).eval()
state, _ = randomise(passt)
if not (folder / "case.json").exists():
    torch.save(state, folder / "weights.pt")
    sys.exit()
case = json.loads((folder / "case.json").read_text())
read = lambda name, *shape: torch.from_numpy(np.fromfile(folder / name, np.float32)).reshape(*shape)
start = case.get("from")


class Encoder(nn.Module):
    """Block 1 and, after the norm, block 2, averaged over frequency. PaSST's own tokens are frequency-major; pepe's are not."""

    def __init__(self) -> None:
        super().__init__()
        self.passt = passt

    def forward(self, x):
        if start is None:
            seen = []
            hooks = [part.register_forward_hook(lambda *call: seen.append(call[2])) for part in (self.passt.blocks[0], self.passt.norm)]
            self.passt(x.mT[:, None])
            for hook in hooks:
                hook.remove()
            return torch.cat([tokens[:, 2:].unflatten(1, (12, -1)).mean(1) for tokens in seen], -1)
        first = self.passt.blocks[0](x) if start == 0 else x
        layers = first, self.passt.norm(self.passt.blocks[1](first))
        return torch.cat([tokens[:, 2:].unflatten(1, (-1, 12)).mean(2) for tokens in layers], -1)


for name, parameter in passt.named_parameters():
    above = name.startswith("norm.") or (name.startswith("blocks.") and int(name.split(".")[1]) >= (start or 0))
    parameter.requires_grad_(above or (start is None and not name.startswith("head")))
adapters = Adapters(TOY_PASST["embed_dim"], case["hidden"], case["classes"])
own = load(adapters, case["names"], read("weights", -1))
before, encoder_before = flatten(own).copy(), {name: tensor.clone() for name, tensor in state.items()}
rates = case["encoderLearningRate"], case["learningRate"]
trainer = Trainer(nn.Sequential(Encoder(), adapters), rates, case["weightDecay"], case.get("clipTeacher", "fusion"), case.get("distill"))
for tensor in trainer.averaged:
    tensor.data *= case["teacherScale"]
steps = case["maxSteps"]
schedule = torch.optim.lr_scheduler.LambdaLR(trainer.optimizer, lambda done: min(1, 10 * 0.01 ** ((done + 1) / (steps + 1))))

x = read("x", sum(case["batch"].values()), *case["row"])
strong, weak = read("strong", case["batch"]["strong"], -1, case["classes"]), read("weak", case["batch"]["weak"], -1)
losses = []
for step in range(steps):
    seen = x.clone()
    for row, (first, end) in enumerate(case["masks"][step]):
        seen[row, :, first:end] = (0 + 4.5) / 5
    losses.append(trainer.loss(x, seen, strong, weak))
    losses[-1].backward()
    if step == 0:
        flatten(views(case["names"], {name: p.grad for name, p in adapters.named_parameters()})).tofile(folder / "torch.gradient")
        gradients = {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in passt.named_parameters()}
        torch.save(gradients, folder / "gradient.pt")
    trainer.update()
    schedule.step()
flatten(losses).tofile(folder / "torch.losses")
(flatten(own) - before).tofile(folder / "torch.moved")
torch.save({name: tensor - encoder_before[name] for name, tensor in passt.state_dict().items()}, folder / "moved.pt")
