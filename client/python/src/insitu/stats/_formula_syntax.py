"""A formula's terms, from formulaic's parser, with the labels that statsmodels gives them."""

from __future__ import annotations

import io
import itertools
import re
import tokenize
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from insitu._errors import plan_error

_SPACED = frozenset("+ - * / % & ^ | < > == != <= >= << >> ** //".split())
_WORDS = (tokenize.NAME, tokenize.NUMBER, tokenize.STRING)
_MOST_FACTORS_IN_TERM = 8
_QUOTED = re.compile("|".join(rf"{mark}(?:[^{mark}\\]|\\.)*{mark}" for mark in "`'\""))
# The parser pairs brackets even within quotes, as in Treatment('(30, 40]'), so it gets these.
_STAND_INS = "\u2985\u2986\u27e6\u27e7\u2983\u2984"
_HIDE, _SHOW = str.maketrans("()[]{}", _STAND_INS), str.maketrans(_STAND_INS, "()[]{}")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Source(NamedTuple):
    """A factor as it is written: Python, or else a name."""

    text: str
    is_code: bool


class Syntax(NamedTuple):
    response: Source | None
    terms: list[list[Source]]
    intercept: bool


def parse(formula: str, columns: Sequence[str]) -> Syntax:
    """`columns` are what `.` stands for."""
    if not isinstance(formula, str) or not formula.strip():
        raise plan_error("a formula is a text such as 'y ~ age + C(ward)'")
    if used := set(formula) & set(_STAND_INS):
        raise plan_error(f"a formula cannot hold the character {min(used)}")
    hidden = _QUOTED.sub(
        lambda quoted: quoted[0] if quoted[0][0] == "`" else quoted[0].translate(_HIDE), formula
    )
    parser = DefaultFormulaParser()
    try:
        tokens = list(parser.get_tokens(hidden))
        _check_quoted_names(tokens)
        _check_powers(tokens)
        parts: Any = parser.get_terms(
            hidden, context={"__formulaic_variables_available__": list(columns)}
        )
    except (FormulaicError, SyntaxError, ValueError, IndexError) as error:
        reason = _COLOURS.sub("", error.msg if isinstance(error, SyntaxError) else str(error))
        raise plan_error(
            f"cannot read the formula {formula!r}: {reason.translate(_SHOW)}"
        ) from None
    left, right = getattr(parts, "lhs", None), parts.rhs if hasattr(parts, "rhs") else parts.root
    if isinstance(left, tuple) or isinstance(right, tuple):
        raise plan_error("a formula cannot have parts joined by `|`; for `or`, write I(a | b)")
    response = None
    if left is not None:
        factors = [factor for term in left for factor in term.factors]
        if len(factors) != 1:
            raise plan_error("a formula's left side must be one column; for a sum, write I(a + b)")
        response = _source(factors[0])
    terms = [term for term in right if [factor.expr for factor in term.factors] != ["1"]]
    sources = [[_source(factor) for factor in term.factors] for term in terms]
    return Syntax(response, sources, intercept=len(terms) < len(right))


def _check_quoted_names(tokens: Iterable[Any]) -> None:
    """The parser takes factors that read alike for one, and `1` for the intercept."""
    kinds = [(token.token, token.kind.value) for token in tokens]
    others = {"0", "1"} | {text for text, kind in kinds if kind == "python"}
    for text, kind in kinds:
        if kind == "name" and text in others:
            raise plan_error(f"`{text}` is ambiguous in this formula; the column is Q({text!r})")


def _check_powers(tokens: Iterable[Any]) -> None:
    """The parser would try every product of that many terms."""
    for before, token in itertools.pairwise(tokens):
        is_power = before.token in ("**", "^") and token.token.isdigit()
        if is_power and int(token.token) > _MOST_FACTORS_IN_TERM:
            raise plan_error(
                f"an interaction may have at most {_MOST_FACTORS_IN_TERM} factors; "
                "for a power, write I(x ** n)"
            )


def _source(factor: Any) -> Source:
    if factor.eval_method.value == "literal":
        raise plan_error(
            f"the number {factor.expr} cannot be a factor; for a product, write I(2 * x)"
        )
    if factor.eval_method.value == "lookup":
        return Source(factor.expr, is_code=False)
    token = factor.token
    written = token.source[token.source_start : token.source_end + 1].removeprefix("{")
    code: str = factor.expr if "`" in written else _respace(written)
    return Source(code.translate(_SHOW), is_code=True)


def _respace(code: str) -> str:
    """With patsy's spacing; quotes, brackets and numbers stay as they were written."""
    text, last, last_is_word, wants_space = "", "", False, False
    for token in tokenize.generate_tokens(io.StringIO(f"({code})").readline):
        word, is_word = token.string, token.type in _WORDS
        if not word.strip():
            continue
        is_binary = word in _SPACED and (last_is_word or last in (")", "]"))
        has_space = wants_space or is_binary or (is_word and last_is_word) or word == "~"
        text += " " * has_space + word
        last, last_is_word, wants_space = word, is_word, is_binary or word in (",", ":")
    return text[1:-1].strip()
