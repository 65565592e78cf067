"""Gives every tensor of a model a name of its own."""

from collections import Counter

from loco.dialects.tflite.flatbuffer import Model


class Names:
    """Hands out names. A stored name goes to the first tensor that has it, and never to another."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._stored = {tensor.name for each in model.subgraphs for tensor in each.tensors}
        self._taken: set[str] = set()
        self._copies: Counter[str] = Counter()

    def for_tensors(self, index: int) -> list[str]:
        """The name of each tensor, for one use of a subgraph."""
        subgraph = self._model.subgraphs[index]
        prefix = f"{subgraph.name or f'subgraph{index}'}/" if self._taken else ""
        names = [""] * len(subgraph.tensors)
        for position in dict.fromkeys([*subgraph.inputs, *subgraph.outputs, *range(len(names))]):
            name = subgraph.tensors[position].name
            if name and name not in self._taken:
                self._taken.add(name)
                names[position] = name
            else:
                names[position] = self.claim(prefix + (name or f"tensor{position}"))
        return names

    def claim(self, stem: str) -> str:
        """A new name: `stem` if it is free, or else `stem#2` and so on."""
        name = stem
        while name in self._taken or name in self._stored:
            self._copies[stem] += 1
            name = f"{stem}#{self._copies[stem] + 1}"
        self._taken.add(name)
        return name
