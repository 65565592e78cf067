"""Types an attention block with a KV cache. Run it: python attention.py"""

import math

from frontend import trace
from transformer_ops import CausalSoftmax, Rotary

import loco
from loco import Builder, Var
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


def attend(b: Builder, x: Var, weights: Var, past_keys: Var, past_values: Var) -> dict[str, Var]:
    """Every new token at once."""
    (batch, seq, _), past = x.shape, b.asarray(past_keys.shape[2])
    q, k, v = (
        b.permute_dims(part.reshape(batch, seq, HEADS, HEAD_SIZE), (0, 2, 1, 3))
        for part in b.split(x @ weights, 3, axis=-1)
    )
    keys = b.concat([past_keys, b.call(Rotary, k, past)], axis=2)
    values = b.concat([past_values, v], axis=2)
    scores = b.call(Rotary, q, past) @ keys.mT / math.sqrt(HEAD_SIZE)
    mixed = b.call(CausalSoftmax, scores) @ values
    y = x + b.permute_dims(mixed, (0, 2, 1, 3)).reshape(batch, seq, WIDTH)
    return {"y": y, "keys": keys, "values": values}


def decode(b: Builder, x: Var, weights: Var, past_keys: Var, past_values: Var) -> dict[str, Var]:
    """The same, one token at a time, in a loop through which the cache grows."""

    def step(state: list[Var]) -> list[Var]:
        i, y, keys, values = state
        new = attend(b, x[:, i, None], weights, keys, values)
        return [i + 1, b.concat([y, new["y"]], axis=1), new["keys"], new["values"]]

    start = [0, x[:, :0], past_keys, past_values]
    _, y, keys, values = b.while_loop(lambda state: state[0] < x.shape[1], step, start)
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
