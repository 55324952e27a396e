"""Writes through a parameter's `.data` that change no value.

A layer that masks or limits its weight in `forward` makes one in each call after a round's first.
"""

from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, UntypedStorage, nn

from ...graph.internals import hidden_from_dispatch, storage_of
from ..facts import Leaf
from .flows import plain
from .history import Call, History, Write
from .private import base_of


class Rewrites:
    def __init__(self, history: History) -> None:
        self.history = history
        self.owners: WeakKeyDictionary[UntypedStorage, Leaf] = WeakKeyDictionary()
        self.read: WeakKeyDictionary[Leaf, Tensor] = WeakKeyDictionary()  # a digest, at `.data`
        self.before: WeakKeyDictionary[UntypedStorage, dict[Write, Tensor]] = WeakKeyDictionary()
        self.idle: WeakSet[Leaf] = WeakSet()  # these are followed past a line's first rounds

    def data_read(self, call: Call) -> None:
        tensor = call.inputs[0]
        if type(tensor) is not nn.Parameter or not (call.young or self.idle):
            return
        leaf, storage = self.history.leaf(tensor), storage_of(tensor)
        wanted = leaf.used_at and (call.young or leaf in self.idle)
        if wanted and storage is not None and (digest := _digest(tensor)) is not None:
            self.owners[storage], self.read[leaf] = leaf, digest

    def written(self, tensor: Tensor, write: Write) -> None:
        if self.read and (storage := storage_of(tensor)) is not None:
            memory = self.history.memory(tensor)
            leaf = self.owners.get(storage, memory.leaf)
            if leaf and (digest := self.read.pop(leaf, None)) is not None:
                known = {**self.before.get(storage, {}), write: digest}
                self.owners[storage] = leaf  # `.data = ...` brings a new storage
                self.before[storage] = {w: known[w] for w in memory.writes if w in known}

    def changed_nothing(self, tensor: Tensor, write: Write) -> bool:
        """Whether a parameter, or the one under this view, is as it was before `write`."""
        storage, base = storage_of(tensor), base_of(tensor)
        if storage is None or (before := self.before.get(storage, {}).get(write)) is None:
            return False
        if (
            now := _digest(tensor if base is None else base)
        ) is None or now.device != before.device:
            return False
        with hidden_from_dispatch():  # a second `renorm` may move the last digit
            same = bool((now - before).abs().max() <= 1e-6 * now[0])
        if same:
            self.idle.add(self.owners[storage])
        return same


def _digest(tensor: Tensor) -> Tensor | None:
    """Its norm, and a sum that depends on the order of its entries."""
    if plain(tensor) is not tensor or not tensor.is_floating_point():
        return None
    with hidden_from_dispatch():
        flat = tensor.detach().flatten().float()
        weights = torch.arange(1, len(flat) + 1, device=flat.device).float().sin()
        return torch.stack([flat.norm(), (flat * weights).sum()])
