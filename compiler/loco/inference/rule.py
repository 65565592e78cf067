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


class _Provided(ShapeInferenceRule):
    """Stands for whichever rule a node's own dialect provides when the node is inferred."""


PROVIDED = _Provided()


def provided_rules() -> list[ShapeInferenceRule]:
    """Rules that give each op the rule that its dialect provides, or that of a base class."""
    return [PROVIDED]


def rules_about(cls: type[Node], rules: Sequence[ShapeInferenceRule]) -> list[ShapeInferenceRule]:
    """The rules in the order in which they are asked about a class: its own dialect's first."""
    provided = [
        rule for dialect in cls.schema.dialects if (rule := dialect.service(ShapeInferenceRule))
    ]
    given = [each for rule in rules for each in (provided if rule is PROVIDED else [rule])]
    return sorted(given, key=lambda rule: not rule.recognize(cls.dialect)) if given[1:] else given


def rule_for(cls: type[Node], rules: Sequence[ShapeInferenceRule]) -> ShapeInferenceRule | None:
    """The rule that is written for a class, or for a base class, if there is one."""
    return next((rule for rule in rules_about(cls, rules) if rule.method_for(cls)), None)
