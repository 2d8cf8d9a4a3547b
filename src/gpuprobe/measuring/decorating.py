"""Puts a context manager around the whole run of a function, of any of the four kinds."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import AbstractContextManager, aclosing
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def decorate(function: F, around: Callable[[], AbstractContextManager[object]]) -> F:
    """`function`, with each of its runs inside a new `around()`."""

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with around():
            return await function(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with around():
            async with aclosing(function(*args, **kwargs)) as items:
                async for item in items:
                    yield item

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with around():
            return (yield from function(*args, **kwargs))

    def plain(*args: Any, **kwargs: Any) -> Any:
        with around():
            return function(*args, **kwargs)

    wrappers: list[tuple[bool, Callable[..., Any]]] = [
        (inspect.iscoroutinefunction(function), coroutine),
        (inspect.isasyncgenfunction(function), async_generator),
        (inspect.isgeneratorfunction(function), generator),
    ]
    return cast(F, functools.wraps(function)(next((wrapper for fits, wrapper in wrappers if fits), plain)))
