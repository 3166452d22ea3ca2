"""The losses, by name. To add one, write its class and enter it in ``NAMED_LOSSES``."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.validation import check_bounds
from costbound.rules.costs import Costs
from costbound.rules.losses.base import Bounds, Loss, LossInput
from costbound.rules.losses.functions import CustomLoss, LossFunction
from costbound.rules.losses.numeric import (
    AbsoluteLoss,
    HingeLoss,
    HuberLoss,
    PinballLoss,
    SquaredLoss,
)
from costbound.rules.losses.probabilistic import BrierLoss, LogLoss, TableLoss, ZeroOneLoss

__all__ = [
    "NAMED_LOSSES",
    "Bounds",
    "CustomLoss",
    "Loss",
    "LossLike",
    "TableLoss",
    "absolute",
    "brier",
    "custom",
    "hinge",
    "huber",
    "log",
    "pinball",
    "resolve_loss",
    "squared",
    "zero_one",
]

type LossLike = str | Loss | Costs | LossFunction

squared: Loss = SquaredLoss()
absolute: Loss = AbsoluteLoss()
hinge: Loss = HingeLoss()
log: Loss = LogLoss()
brier: Loss = BrierLoss()
zero_one: Loss = ZeroOneLoss()


def pinball(quantile: float) -> Loss:
    """Return the loss whose minimizer is this quantile of the outcome."""
    return PinballLoss(quantile)


def huber(delta: float = 1.0) -> Loss:
    """Return half the squared error up to ``delta``, and linear beyond it (Huber, 1964)."""
    return HuberLoss(delta)


def custom(
    function: LossFunction,
    *,
    convex: bool = False,
    takes: LossInput = "numbers",
    range: Bounds | None = None,  # noqa: A002
) -> Loss:
    """Wrap a function as a loss.

    Parameters
    ----------
    function : callable
        ``function(predictions, y)`` returns one member's losses, with shape (n_rows,).
    convex : bool
        Declares it convex in the prediction. Rows that contradict this raise an error.
    takes : {"numbers", "probabilities"}
        The kind of prediction. With probabilities, ``y`` holds each label's column index.
    range : (float, float), optional
        The minimum and maximum possible loss, which a certificate requires.
    """
    if takes not in ("numbers", "probabilities"):
        raise InputError(f"takes is {format_value(takes)}. Pass 'numbers' or 'probabilities'.")
    declared_range = None if range is None else check_bounds("range", range)
    name = getattr(function, "__name__", "custom")
    return CustomLoss(function, bool(convex), takes, declared_range, name)


NAMED_LOSSES: Mapping[str, Loss | Callable[..., Loss]] = frozendict(
    squared=squared,
    absolute=absolute,
    pinball=pinball,
    huber=huber,
    hinge=hinge,
    log=log,
    brier=brier,
    zero_one=zero_one,
)


def resolve_loss(loss: LossLike, convex: bool | None = None) -> Loss:
    """Return the loss that a name, a cost table or a function stands for."""
    resolved: Loss | None
    if isinstance(loss, Costs):
        resolved = TableLoss(loss)
    elif isinstance(loss, str):
        resolved = _parse_loss_name(loss)
    else:
        resolved = custom(loss) if callable(loss) else loss
    if not isinstance(resolved, Loss):
        raise InputError(
            f"{format_value(loss)} is neither a cost table nor a loss. Pass a Costs, a function, "
            f"or one of {format_values(NAMED_LOSSES)}."
        )
    if convex is None or convex == resolved.convex:
        return resolved
    if not isinstance(resolved, CustomLoss):
        raise InputError(
            f"convex= is for a function of your own; the convexity of the {resolved.name} loss is "
            "known."
        )
    return replace(resolved, convex=convex)


def _parse_loss_name(text: str) -> Loss | None:
    name, _, parameter = text.strip().lower().partition(":")
    entry = NAMED_LOSSES.get(name.replace("-", "_"))
    if entry is None or isinstance(entry, Loss):
        return None if parameter else entry
    try:
        return entry(*map(float, parameter.split()))
    except InputError:
        raise
    except TypeError, ValueError:
        raise InputError(
            f"The loss {format_value(text)} needs one number, as in {name}:0.9."
        ) from None
