"""Types an attention block with a KV cache. Run it: python attention.py"""

import math

from frontend import Tensor, causal_softmax, concat, loop, rotary, trace

import loco
from loco.symbolic import DimLike
from loco.text import to_text

HEADS, HEAD_SIZE = 4, 16
WIDTH = HEADS * HEAD_SIZE
SHAPES: dict[str, list[DimLike]] = {
    "x": ["batch", "seq", WIDTH],
    "weights": [WIDTH, 3 * WIDTH],
    "past_keys": ["batch", HEADS, "past", HEAD_SIZE],
    "past_values": ["batch", HEADS, "past", HEAD_SIZE],
}


def attend(x: Tensor, weights: Tensor, past_keys: Tensor, past_values: Tensor) -> dict[str, Tensor]:
    """Every new token at once."""
    batch, seq, past = x.size(0), x.size(1), past_keys.size(2)
    qkv = x @ weights
    q, k, v = (
        qkv[:, :, start : start + WIDTH].reshape(batch, seq, HEADS, HEAD_SIZE).permute(0, 2, 1, 3)
        for start in range(0, 3 * WIDTH, WIDTH)
    )
    keys = concat([past_keys, rotary(k, past)], axis=2)
    values = concat([past_values, v], axis=2)
    scores = rotary(q, past) @ keys.permute(0, 1, 3, 2) / math.sqrt(HEAD_SIZE)
    mixed = causal_softmax(scores) @ values
    y = x + mixed.permute(0, 2, 1, 3).reshape(batch, seq, WIDTH)
    return {"y": y, "keys": keys, "values": values}


def decode(x: Tensor, weights: Tensor, past_keys: Tensor, past_values: Tensor) -> dict[str, Tensor]:
    """The same, one token at a time, in a loop through which the cache grows."""

    def step(i: Tensor, y: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
        new = attend(x[:, i, None], weights, keys, values)
        return [concat([y, new["y"]], axis=1), new["keys"], new["values"]]

    y, keys, values = loop(x.size(1), step, x[:, :0], past_keys, past_values)
    return {"y": y, "keys": keys, "values": values}


def main() -> None:
    graph = trace(attend, **SHAPES)
    print(to_text(graph))
    print(loco.explain(graph.outputs[1]), end="\n\n")
    for output in trace(decode, **SHAPES).outputs:
        print(f"after the loop, {output.name} is {loco.type_of(output)}")
    wrong: list[DimLike] = ["batch", 8, "past", HEAD_SIZE]
    try:
        trace(attend, **SHAPES | {"past_keys": wrong})
    except loco.ShapeError as error:
        print(f"\nwith a cache of 8 heads:\n{error}")


if __name__ == "__main__":
    main()
