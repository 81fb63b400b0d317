#!/usr/bin/env python3
"""Times PaSST-SED's mean-teacher step on a batch that is already in memory. The encoder has seeded weights."""

import argparse
import json
import time

import torch
import torch.nn.functional as F
from passt_sed import Adapters, Trainer
from torch import Tensor, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--encoder", choices=["passt", "whisper-tiny"], default="passt")
parser.add_argument("--taps", type=int, nargs=2, default=[10, 12])
parser.add_argument("--start", default="frames", help="frames, spectrogram, or the block whose tokens are given")
parser.add_argument("--hidden", type=int, default=768)
parser.add_argument("--each", type=int, default=4, help="strong, weak and unlabelled clips in a batch")
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--bfloat16", action="store_true")
parser.add_argument("--save", help="only write a PaSST checkpoint here")
args = parser.parse_args()
torch.manual_seed(0)
PASST = args.encoder == "passt"
WIDTH, LAYERS, FRAMES, BANDS, TOKENS = (768, 12, 99, 128, 1190) if PASST else (384, 4, 100, 80, 500)


class Block(nn.Module):
    """A pre-norm block under timm's names, with PyTorch's fused attention."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(WIDTH, 3 * WIDTH), "proj": nn.Linear(WIDTH, WIDTH)})
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(WIDTH, 4 * WIDTH), "fc2": nn.Linear(4 * WIDTH, WIDTH)})

    def forward(self, x: Tensor) -> Tensor:
        heads = self.attn.qkv(self.norm1(x)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.attn.proj(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.mlp.fc2(F.gelu(self.mlp.fc1(self.norm2(x))))


class Encoder(nn.Module):
    def __init__(self, start: int | None) -> None:
        super().__init__()
        self.start = start
        self.blocks = nn.ModuleList(Block() for _ in range(start or 0, max(args.taps)))
        self.norm = nn.LayerNorm(WIDTH) if max(args.taps) == LAYERS else nn.Identity()
        learned = lambda *shape: nn.Parameter(0.02 * torch.randn(shape))
        if start is None and PASST:
            self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(1, WIDTH, 16, 10)})
            self.cls_token, self.dist_token = learned(1, 1, WIDTH), learned(1, 1, WIDTH)
            self.new_pos_embed = learned(1, 2, WIDTH)
            self.freq_new_pos_embed, self.time_new_pos_embed = learned(1, WIDTH, 12, 1), learned(1, WIDTH, 1, 99)
        elif start is None:
            self.conv1, self.conv2 = nn.Conv1d(BANDS, WIDTH, 3, 1, 1), nn.Conv1d(WIDTH, WIDTH, 3, 2, 1)
            self.positions = learned(TOKENS, WIDTH)

    def stem(self, x: Tensor) -> Tensor:
        if not PASST:
            return F.gelu(self.conv2(F.gelu(self.conv1(x.mT)))).mT + self.positions
        patches = self.patch_embed.proj(x.mT[:, None]) + self.freq_new_pos_embed + self.time_new_pos_embed
        leading = torch.cat([self.cls_token, self.dist_token], 1) + self.new_pos_embed
        return torch.cat([leading.expand(len(x), -1, -1), patches.mT.flatten(2).mT], 1)

    def forward(self, x: Tensor) -> Tensor:
        layers = {self.start or 0: self.stem(x) if self.start is None else x}
        for layer, block in enumerate(self.blocks, (self.start or 0) + 1):
            layers[layer] = block(layers[layer - 1])
        layers[max(args.taps)] = self.norm(layers[max(args.taps)])
        return torch.cat([layers[tap][:, 2 * PASST :].unflatten(1, (FRAMES, -1)).mean(2) for tap in args.taps], -1)


if args.save:
    torch.save(Encoder(None).state_dict(), args.save)
    raise SystemExit
if args.start == "frames":
    encoder, row = nn.Identity(), (FRAMES, 2 * WIDTH)
elif args.start == "spectrogram":
    encoder, row = Encoder(None), (1000, BANDS)
else:
    encoder, row = Encoder(int(args.start)), (TOKENS, WIDTH)


class Mixed(nn.Sequential):
    """The losses stay in float32."""

    def forward(self, x: Tensor):
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bfloat16):
            return super().forward(x)


trainer = Trainer(Mixed(encoder, Adapters(WIDTH, args.hidden, 10)))
x = torch.randn(3 * args.each, *row)
strong, weak = (torch.rand(args.each, 10 * FRAMES, 10) > 0.9).float(), (torch.rand(args.each, 10) > 0.8).float()
times = []
for _ in range(args.steps):
    start = time.perf_counter()
    trainer.loss(x, x, strong, weak).backward()
    trainer.update()
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": min(times)}))
