"""A head's PyTorch tensors as pepe's flat vector."""

import torch


def views(names: list[str], tensors: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that pepe's names stand for, in its layout and not copied."""

    def view(name: str) -> torch.Tensor:
        if not name.startswith("gru."):
            return tensors[name].t()
        _, layer, direction, (kind, gate) = name.split(".")
        stem = {"W": "weight_ih", "U": "weight_hh", "b": "bias_ih", "c": "bias_hh"}[kind]
        whole = tensors[f"gru.{stem}_l{layer}{'_reverse' if direction == 'backward' else ''}"]
        return whole.chunk(3)["rzn".index(gate)].t()

    return [view(name) for name in names]


def load(head: torch.nn.Module, names: list[str], flat: torch.Tensor) -> list[torch.Tensor]:
    """Gives the head these weights, and returns their views."""
    own = views(names, {name: parameter.data for name, parameter in head.named_parameters()})
    for view, values in zip(own, flat.split([view.numel() for view in own]), strict=True):
        view.copy_(values.reshape(view.shape))
    assert len(flat) == sum(parameter.numel() for parameter in head.parameters())
    return own


def flatten(tensors: list[torch.Tensor]):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).numpy()
