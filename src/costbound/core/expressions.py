"""Parse and format affine cost expressions such as ``0.75*amount + 5``, without ``eval``."""

import ast
import re
import warnings
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.formatting import format_value

# Maps each column name to its coefficient, and the empty string to the constant term.
type Affine = dict[str, float]

_TOKEN_PATTERN = re.compile(
    r"`(?P<quoted>[^`]+)`|[$€£]?(?P<number>(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)(?P<percent>\s*%)?"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<operator>[-+*/()\u2212\u00d7])|(?P<invalid>\S)"
)
_UNICODE_OPERATORS = frozendict({"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*"})
_RESERVED_NAMES = frozenset({"inf", "infinity", "nan", "na", "null", "none", "true", "false"})

# These patterns apply to text with no whitespace or currency symbols, and with ASCII dashes.
_NUMBER = r"[+-]?[\d.,]++(e[+-]?\d++)?%?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_RANGE_OR_DATE = re.compile(
    rf"\(?{_NUMBER}((-|\+-|\+/-|±|~|to){_NUMBER})+\)?"  # 10-20, 2027-10-20, 10+-2
    r"|[\d.,]+%-[\d.,]+%.*"  # 2%-3% * amount
    r"|\d+/\d+/\d+|\d\d?\.\d\d?\.\d+"
    rf"|\d+-{_MONTH}(-\d+)?|{_MONTH}-\d\d",  # A spreadsheet converts 10-20 to Oct-20.
    re.IGNORECASE,
)
# 2-3% * amount. With spaces around the minus sign, it is a subtraction.
_PERCENT_RANGE = re.compile(r"\s*[\d.,]+-[\d.,]+\s?%")


def check_not_range_or_date(text: str, location: str) -> None:
    """Reject text such as ``10-20`` or ``1/2/2027``, which would be evaluated as arithmetic."""
    if len(text) > limits.EXPRESSION_LENGTH:
        return  # parse_affine reports the limit.
    hyphenated = re.sub(r"[\u2010-\u2015\u2212]", "-", text)
    compact = re.sub(r"[\s$€£]", "", hyphenated)
    if _RANGE_OR_DATE.fullmatch(compact) or _PERCENT_RANGE.match(hyphenated):
        raise InputError(
            f"{location}: {format_value(text)} could be a range or a date. Enter one number: the "
            "expected cost, or the result if it is arithmetic."
        )


def parse_affine(text: str, location: str) -> Affine:
    """Parse an affine expression. ``location`` identifies the cell in error messages.

    A column name that is not an identifier must be enclosed in backticks.
    """
    if len(text) > limits.EXPRESSION_LENGTH or _compute_depth(text) > limits.EXPRESSION_DEPTH:
        raise InputError(
            f"{location}: the expression exceeds {limits.EXPRESSION_LENGTH} characters or "
            f"{limits.EXPRESSION_DEPTH} levels of parentheses. Compute the cost as a data column, "
            "and put that column's name in the cell."
        )
    check_not_range_or_date(text, location)
    operands: list[Affine] = []

    def substitute_token(token: re.Match[str]) -> str:
        """Replace operand i by the name ``_i``, so that ``ast.parse`` never sees user text."""
        if operator := token["operator"]:
            return _UNICODE_OPERATORS.get(operator, operator)
        if token["invalid"] or (token["name"] or "").lower() in _RESERVED_NAMES:
            raise SyntaxError
        if name := token["quoted"] or token["name"]:
            operands.append({name: 1.0})
        else:
            divisor = 100 if token["percent"] else 1
            operands.append({"": float(token["number"]) / divisor})
        return f" _{len(operands) - 1} "

    try:
        source = " ".join(_TOKEN_PATTERN.sub(substitute_token, text).split())
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
        return _collect_terms(tree.body, operands)
    except SyntaxError, ZeroDivisionError, RecursionError, MemoryError:
        raise InputError(
            f"{location}: {format_value(text)} is neither a finite number nor affine in columns. "
            "Use a form such as 12.5 or 0.75*amount + 5, and compute other functions as data "
            "columns. To forbid an action, give it a large cost such as 1e12."
        ) from None


def _compute_depth(text: str) -> int:
    """Return the maximum nesting depth of parentheses."""
    increments = ((character == "(") - (character == ")") for character in text)
    return max(accumulate(increments), default=0)


def _collect_terms(node: ast.expr, operands: list[Affine]) -> Affine:
    """Return the coefficients of a syntax tree. Raises SyntaxError if it is not affine."""
    match node:
        case ast.Name(id=name):
            return operands[int(name[1:])]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as unary_operator, operand=operand):
            sign = -1 if isinstance(unary_operator, ast.USub) else 1
            return _scale_terms(_collect_terms(operand, operands), sign)
        case ast.BinOp(left=left_node, op=operator, right=right_node):
            left = _collect_terms(left_node, operands)
            right = _collect_terms(right_node, operands)
            if isinstance(operator, ast.Add | ast.Sub):
                right = _scale_terms(right, -1 if isinstance(operator, ast.Sub) else 1)
                return {name: left.get(name, 0.0) + right.get(name, 0.0) for name in left | right}
            if isinstance(operator, ast.Div) and _is_constant(right):
                return {name: value / right[""] for name, value in left.items()}
            if isinstance(operator, ast.Mult) and _is_constant(left):
                return _scale_terms(right, left[""])
            if isinstance(operator, ast.Mult) and _is_constant(right):
                return _scale_terms(left, right[""])
    raise SyntaxError


def _is_constant(terms: Affine) -> bool:
    return terms.keys() == {""}


def _scale_terms(terms: Affine, factor: float) -> Affine:
    return {name: value * factor for name, value in terms.items()}


def format_affine(terms: Affine) -> str:
    """Format an expression with its constant last, omitting zero terms."""
    parts = [
        f"{value:.10g}*{name}".removeprefix("1*") for name, value in terms.items() if name and value
    ]
    if terms.get("") or not parts:
        parts.append(f"{terms.get('', 0):.10g}")
    return " + ".join(parts).replace("+ -", "- ")


def set_cell_terms(
    matrices: dict[str, NDArray[np.float64]], index: tuple[int, int], cell: Affine
) -> None:
    """Set ``matrices[name][index]`` to each coefficient of ``cell``, adding missing matrices."""
    for name, coefficient in cell.items():
        if name not in matrices:
            constants = matrices[""]
            coefficient_count = (len(matrices) + 1) * constants.size
            limits.check_size("columns in the costs", len(matrices), limits.COST_COLUMNS)
            limits.check_size("cost coefficients", coefficient_count, limits.COST_CELLS)
            matrices[name] = np.zeros_like(constants)
        matrices[name][index] = coefficient
