"""Find the code of the functions, classes and comprehensions that a function defines."""

from collections.abc import Iterator
from types import CodeType


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and then all the code inside it, at any depth."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)
