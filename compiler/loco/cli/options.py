"""The options with which every command reads its model."""

import argparse
import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from loco import Dim, FormatError
from loco.symbolic import parse_dim

_NUMBER = r"\s*([0-9]{1,19})?\s*"


class DimRange(NamedTuple):
    """One `--dim`. Both ends are inclusive, and `high` may be open."""

    name: str
    low: Dim
    high: Dim | None


def add_model_arguments(parser: argparse.ArgumentParser, *, assumptions: bool = True) -> None:
    """Add the model and the options that say how to read and infer it."""
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="an ONNX, .pt2, .tflite, .circle or .loco file")
    add(
        "--input",
        action="append",
        default=[],
        metavar="NAME=DIMS",
        help="give an input another shape, as in x=batch,3,224,224",
    )
    add(
        "--dim",
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="fix an input dim (batch=1, total=past+seq) or give its range (seq=1..512)",
    )
    add(
        "--constant-initializers",
        action="store_true",
        help="treat ONNX initializers that a caller could override as constants",
    )
    add("--signature", metavar="NAME", help="read only this signature of a TFLite model")
    add(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module that defines ops and their rules",
    )
    if assumptions:
        add(
            "--no-assume",
            dest="assume",
            action="store_false",
            help="assume nothing, so that formulas also hold for empty inputs",
        )
    else:
        parser.set_defaults(assume=False)


def parse_inputs(options: list[str]) -> dict[str, list[int | str]]:
    """The shapes that `--input` options give."""
    shapes: dict[str, list[int | str]] = {}
    for option in options:
        name, separator, text = option.rpartition("=" if "=" in option else ":")
        if not separator or not name.strip():
            raise FormatError(f"--input {option!r} must look like x=batch,3,224,224")
        shape = _parse_shape(text.strip(), option)
        if shapes.setdefault(name.strip(), shape) != shape:
            raise FormatError(f"--input gives {name.strip()!r} two different shapes")
    return shapes


def _parse_shape(text: str, option: str) -> list[int | str]:
    if text[:1] + text[-1:] == "[]" or re.fullmatch(r"\([^()]*\)", text):
        text = text[1:-1].strip()
    if re.fullmatch(r"(-?[0-9]+|\?)(\s*[xX\u00d7 ]\s*(-?[0-9]+|\?))+", text):
        text = ",".join(re.findall(r"-?[0-9]+|\?", text))
    words = _split_outside_brackets(text.removesuffix(",")) if text else []
    return [_parse_size(word.strip().strip("'\""), option) for word in words]


def _split_outside_brackets(text: str) -> list[str]:
    words, start, depth = [], 0, 0
    for index, letter in enumerate(text):
        depth += (letter == "(") - (letter == ")")
        if letter == "," and not depth:
            words.append(text[start:index])
            start = index + 1
    return [*words, text[start:]]


def _parse_size(word: str, option: str) -> int | str:
    if re.fullmatch(r"-1|[0-9]{1,18}", word):
        return int(word)
    if word == "?" or re.fullmatch(r"[^\W\d][\w ]*", word):
        return word
    if _formula(word) is None:
        raise FormatError(f"--input {option!r}: {word!r} is not a size, a name, a formula or ?")
    return word


def _formula(text: str) -> Dim | None:
    try:
        dim = parse_dim(text.strip())
    except FormatError:
        return None
    return None if isinstance(dim, int) and not 0 <= dim < 2**63 else dim


def parse_dims(options: list[str]) -> list[DimRange]:
    """The ranges that `--dim` options give. One option may hold several, with commas between."""
    ranges = []
    for option in options:
        for part in _split_outside_brackets(option.strip().removesuffix(",")):
            name, _, text = part.rpartition("=" if "=" in part else ":")
            match = re.fullmatch(rf"{_NUMBER}(?:(\.\.|~){_NUMBER})?", text)
            if name.strip() and not match and (formula := _formula(text)) is not None:
                ranges.append(DimRange(name.strip(), formula, formula))
                continue
            if not name.strip() or not match or not (match[1] or match[3]):
                raise FormatError(
                    f"--dim {option!r} must look like batch=1, seq=1..512 or total=past+seq"
                )
            low, high = int(match[1] or 0), match[3] if match[2] else match[1]
            if high and int(high) < low:
                raise FormatError(f"--dim {option!r} is an empty range")
            ranges.append(DimRange(name.strip(), low, int(high) if high else None))
    return ranges


def parse_bytes(text: str, option: str) -> int:
    """`2GiB`, `512 MB` or a bare number, as bytes."""
    match = re.fullmatch(r"\s*(\d[\d_]{0,24}(?:\.\d{1,9})?)\s*(?:([kmgt])(i)?)?(b)?\s*", text, re.I)
    if match is None or "__" in text or match[1].endswith("_"):
        raise FormatError(f"{option} {text!r} must be a number of bytes, such as 2GiB or 500MB")
    number, prefix, is_binary, unit = match.groups()
    if prefix and not is_binary and not unit:
        raise FormatError(
            f"{option} {text!r} could be {prefix.upper()}B or {prefix.upper()}iB; say which"
        )
    power = " kmgt".index(prefix.lower()) if prefix else 0
    return int(Fraction(number) * (1024 if is_binary else 1000) ** power)
