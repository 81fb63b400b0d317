"""PaSST-SED's adapters and its training steps, in PyTorch."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Adapters(nn.Module):
    """Figure 1(b), on two layers' frames side by side. Gives the frames' scores, their pooled score, and the tags."""

    def __init__(self, width: int, hidden: int, classes: int, ratio: int = 10) -> None:
        super().__init__()
        self.ratio = ratio
        self.gru = nn.GRU(width, hidden, 2, batch_first=True, bidirectional=True)
        self.classify = nn.Linear(2 * hidden, classes)
        self.tag = nn.Linear(width, classes)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        local, deep = x.chunk(2, -1)
        frames = self.classify(self.gru(local.repeat_interleave(self.ratio, 1))[0]).float().sigmoid()
        return frames, frames.square().sum(1) / frames.sum(1), self.tag(deep.mean(1)).float().sigmoid()


class Trainer:
    """Equations 1 to 6. `student` is an encoder and then the adapters. A batch holds strong, weak, then unlabelled clips."""

    def __init__(self, student: nn.Sequential, rates=(5e-6, 1e-4), weight_decay=0.01, teacher="fusion", distill=None):
        self.student, self.teacher = student, copy.deepcopy(student).requires_grad_(False)
        learning = [[p for p in part.parameters() if p.requires_grad] for part in student]
        groups = [{"params": params, "lr": rate} for params, rate in zip(learning, rates) if params]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)
        self.clip_teacher, self.distill, self.steps = teacher, distill, 0
        pairs = zip(self.teacher.parameters(), student.parameters())
        self.averaged, self.learning = zip(*[pair for pair in pairs if pair[1].requires_grad])

    def targets(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        frames, sed, at = self.teacher(x)
        if self.clip_teacher == "independent":
            return frames, sed, at
        clip = {"fusion": (sed + at) / 2, "sed": sed, "at": at}[self.clip_teacher]
        return frames, clip, clip

    def loss(self, x: Tensor, seen: Tensor, strong: Tensor, weak: Tensor) -> Tensor:
        """The student gets `seen`, and the teacher `x`."""
        frames, sed, at = self.student(seen)
        if self.distill:
            soft = self.distill == "soft"
            differ = F.mse_loss if soft else lambda p, y: F.binary_cross_entropy(p, (y > 0.5).float())
            wanted = self.targets(x)
            return differ(frames, wanted[0]) + 0.5 * (differ(sed, wanted[1]) + differ(at, wanted[2]))
        tagged, rest = slice(len(strong), len(strong) + len(weak)), slice(len(strong) + len(weak), None)
        wanted = self.targets(x[rest])
        baseline = (
            F.binary_cross_entropy(frames[: len(strong)], strong)
            + 0.5 * F.binary_cross_entropy(sed[tagged], weak)
            + 2 * F.mse_loss(frames[rest], wanted[0])
            + 2 * F.mse_loss(sed[rest], wanted[1])
        )
        return baseline + 2 * (F.binary_cross_entropy(at[tagged], weak) + F.mse_loss(at[rest], wanted[2]))

    def update(self) -> None:
        self.steps += 1
        self.optimizer.step()
        self.optimizer.zero_grad()
        if not self.distill:
            with torch.no_grad():
                torch._foreach_lerp_(self.averaged, self.learning, 1 - min(1 - 1 / (self.steps + 1), 0.999))
