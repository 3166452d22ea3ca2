"""Validate and average the members' predictions in SQL, as ``data/chunk.py`` does in Python."""

import math
import sys
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from sqlglot import exp

from costbound.core.names import Names, make_comparison_key
from costbound.data.chunk import MAX_PROBABILITY, SUM_TOLERANCE
from costbound.rules.sql.columns import ScoreColumns
from costbound.rules.sql.expressions import (
    ExpressionBuilder,
    add_terms,
    cast_to_double,
    divide_terms,
    make_case,
    make_table_column,
    make_text,
    parenthesize_term,
    subtract_terms,
)
from costbound.rules.sql.pipeline import Pipeline

# Logits that differ by this much already give the probabilities 0 and 1.
_MAX_LOGIT_DIFFERENCE = 1000.0


class Average(NamedTuple):
    """Each class's mean probability, and values of which one is NULL if the row is invalid."""

    probabilities: list[exp.Expr]
    required_values: list[exp.Expr]


def read_scores(pipeline: Pipeline, columns: ScoreColumns, classes: Names) -> list[exp.Expr]:
    """Define each score column as a double, or each vote as the index of its class."""
    if columns.kind == "votes":
        spellings = [_list_spellings(classes, index) for index in range(len(classes))]
        votes = [_read_vote(name, spellings) for name in columns.names]
        return pipeline.define_values("vote", votes)
    return pipeline.define_values("input", map(pipeline.builder.read_number, columns.names))


def average_members(
    pipeline: Pipeline,
    scores: list[exp.Expr],
    columns: ScoreColumns,
    weights: Sequence[float],
    class_count: int,
) -> Average:
    """Define the weighted mean of the members' normalized probabilities."""
    builder = pipeline.builder
    if columns.kind == "votes":
        means = [_sum_votes(builder, scores, weights, index) for index in range(class_count)]
        return Average(pipeline.define_values("mean", means), scores)
    if columns.kind == "logits":
        members, required_values = _convert_logits(pipeline, scores, columns)
    elif columns.positive_index is None:
        members, required_values = _normalize_probabilities(pipeline, scores, class_count)
    else:
        members, required_values = _add_complements(pipeline, scores, columns.positive_index)
    means = [
        add_terms(map(builder.scale_value, weights, class_probabilities, strict=True))
        for class_probabilities in zip(*members, strict=True)
    ]
    return Average(pipeline.define_values("mean", means), required_values)


def make_sum_check(builder: ExpressionBuilder, total: exp.Expr) -> exp.Expr:
    """Return the condition that a member's probabilities sum to about 1."""
    error = exp.Abs(this=subtract_terms(total, builder.make_number(1)))
    return builder.make_at_most(error, SUM_TOLERANCE)


def _list_spellings(classes: Names, index: int) -> list[str]:
    """Return common spellings of a class, all of which Python reads as that class."""
    name = str(classes.values[index])
    texts = [name]
    key = make_comparison_key(name)
    if not isinstance(key, str) and key == key.to_integral() and abs(key) < 1e15:
        texts += [str(int(key)), f"{int(key)}.0", "false", "true"]
    spellings = [*(text, text.lower(), text.upper(), text.capitalize()) for text in texts]
    return [text for text in dict.fromkeys(spellings) if classes.find_index(text) == index]


def _read_vote(name: str, spellings_by_class: list[list[str]]) -> exp.Expr:
    text: exp.Expr = exp.Cast(this=make_table_column(name), to=exp.DataType.build("text"))
    if all(spellings[0] == spellings[0].strip() for spellings in spellings_by_class):
        text = exp.Trim(this=text)
    return make_case(
        (exp.In(this=text, expressions=list(map(make_text, spellings))), exp.Literal.number(index))
        for index, spellings in enumerate(spellings_by_class)
    )


def _sum_votes(
    builder: ExpressionBuilder, votes: list[exp.Expr], weights: Sequence[float], class_index: int
) -> exp.Expr:
    terms = []
    for vote, weight in zip(votes, weights, strict=True):
        is_match = exp.EQ(this=vote, expression=exp.Literal.number(class_index))
        term = make_case([(is_match, builder.make_number(weight))], builder.make_number(0))
        terms.append(cast_to_double(term))
    return add_terms(terms)


type _Members = tuple[list[list[exp.Expr]], list[exp.Expr]]


def _normalize_probabilities(
    pipeline: Pipeline, scores: list[exp.Expr], class_count: int
) -> _Members:
    builder = pipeline.builder
    checked_scores = [
        make_case([(builder.make_range_check(score, 0, MAX_PROBABILITY), score)])
        for score in scores
    ]
    members = list(
        batched(pipeline.define_values("score", checked_scores), class_count, strict=True)
    )
    sums = [add_terms(member) for member in members]
    totals = pipeline.define_values(
        "total", [make_case([(make_sum_check(builder, total), total)]) for total in sums]
    )
    normalized_members = [
        [divide_terms(score, total) for score in member]
        for member, total in zip(members, totals, strict=True)
    ]
    return normalized_members, totals


def _add_complements(pipeline: Pipeline, scores: list[exp.Expr], positive_index: int) -> _Members:
    builder = pipeline.builder
    one = builder.make_number(1)
    checked_scores = []
    for score in scores:
        is_valid = builder.make_range_check(score, 0, MAX_PROBABILITY)
        checked_scores.append(make_case([(is_valid, builder.make_minimum([score, one]))]))
    scores = pipeline.define_values("score", checked_scores)
    complements = [parenthesize_term(subtract_terms(one, score)) for score in scores]
    members = [
        _order_pair(complement, score, positive_index)
        for complement, score in zip(complements, scores, strict=True)
    ]
    return members, scores


def _order_pair(negative: exp.Expr, positive: exp.Expr, positive_index: int) -> list[exp.Expr]:
    return [negative, positive] if positive_index else [positive, negative]


def _convert_logits(pipeline: Pipeline, scores: list[exp.Expr], columns: ScoreColumns) -> _Members:
    builder = pipeline.builder
    if columns.positive_index is None:
        class_count = len(scores) // columns.member_count
        shifted_logits = _shift_logit_vectors(pipeline, scores, class_count)
    else:
        class_count = 2
        shifted_logits = _shift_single_logits(builder, scores, columns.positive_index)
    shifted_logits = pipeline.define_values("shifted_score", shifted_logits)
    exponentials = pipeline.define_values(
        "score_exp", map(builder.make_exponential, shifted_logits)
    )
    members = list(batched(exponentials, class_count, strict=True))
    totals = pipeline.define_values("total", map(add_terms, members))
    normalized_members = [
        [builder.divide_by_total(exponential, total) for exponential in member]
        for member, total in zip(members, totals, strict=True)
    ]
    return normalized_members, totals


def _shift_logit_vectors(
    pipeline: Pipeline, scores: list[exp.Expr], class_count: int
) -> list[exp.Expr]:
    """Subtract each member's maximum, which must be finite. Other logits may be -infinity."""
    builder, max_double = pipeline.builder, sys.float_info.max
    checked_scores = [
        make_case([(builder.make_at_most(score, max_double), score)]) for score in scores
    ]
    members = list(
        batched(pipeline.define_values("score", checked_scores), class_count, strict=True)
    )
    checked_maxima = [
        make_case([(builder.make_range_check(maximum, -max_double, max_double), maximum)])
        for maximum in map(builder.make_maximum, members)
    ]
    maxima = pipeline.define_values("max_score", checked_maxima)
    min_difference = builder.make_number(-_MAX_LOGIT_DIFFERENCE)
    shifted_logits = []
    for member, maximum in zip(members, maxima, strict=True):
        # Clipping first keeps the subtraction from overflowing.
        min_logit = subtract_terms(maximum, builder.make_number(_MAX_LOGIT_DIFFERENCE))
        for logit in member:
            clipping = (exp.LT(this=logit, expression=min_logit), min_difference)
            shifted_logits.append(make_case([clipping], subtract_terms(logit, maximum)))
    return shifted_logits


def _shift_single_logits(
    builder: ExpressionBuilder, scores: list[exp.Expr], positive_index: int
) -> list[exp.Expr]:
    """Return the logits (0, score) minus their maximum. Only NaN is invalid."""
    zero = builder.make_number(0)
    shifted_logits = []
    for score in scores:
        is_valid = builder.make_at_most(score, math.inf)
        for logit in _order_pair(exp.Neg(this=score), score, positive_index):
            shifted_logits.append(make_case([(is_valid, builder.make_minimum([logit, zero]))]))
    return shifted_logits
