"""The protocol of shape rules."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from loco.errors import RuleError
from loco.ir import Dialect, Node, Visitor
from loco.types import UNKNOWN, Type

if TYPE_CHECKING:
    from loco.inference.context import Context

Results: TypeAlias = "Type | Sequence[Type]"
"""What a rule returns: one type, or one for each result. Any beyond the last are ignored."""


class ShapeInferenceRule(Visitor[Results]):
    """Infers the types of one dialect's ops.

    Write `class Rules(ShapeInferenceRule, dialect=MY_DIALECT)` with a method
    `visit_NAME(self, node, context)` for each op or family. A method must depend only on the
    node's attributes and on what it asks the context, because its answer is reused for nodes that
    agree in those. It may run more than once. To override one op, subclass the dialect's rule.
    """

    def __init_subclass__(cls, dialect: Dialect | None = None, **options: Any) -> None:
        super().__init_subclass__(dialect, **options)
        if not cls.dialects and any(name.startswith("visit_") for name in vars(cls)):
            raise RuleError(f"{cls.__name__} must name its dialect: add `dialect=...` to its bases")

    def declined(self, node: Node, context: "Context") -> Results:
        """The answer when a method declines, as by asking for the dims of an unknown rank.

        Override it to say what is still known, such as the dtype.
        """
        return [UNKNOWN] * len(node.results)


def rule_for(cls: type[Node], rules: Sequence[ShapeInferenceRule]) -> ShapeInferenceRule | None:
    """The first rule for the class's own dialect that handles it, or else one for a base class."""
    own = [rule for rule in rules if rule.recognize(cls.dialect)]
    return next((rule for rule in (*own, *rules) if rule.method_for(cls)), None)


def provided_rules() -> list[ShapeInferenceRule]:
    """The rule that each loaded dialect provides, with overrides ahead of what they subclass."""
    services = [dialect.service(ShapeInferenceRule) for dialect in Dialect.by_name.values()]
    rules = {type(rule): rule for rule in services if rule is not None}
    return sorted(rules.values(), key=lambda rule: -len(type(rule).__mro__))
