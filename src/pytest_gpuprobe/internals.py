"""Every private part of pytest that the plugin uses. The plugin's tests fail if one moves."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import TestCase

import pytest

from gpuprobe._guard import Guard


def will_be_skipped(item: pytest.Item) -> bool:
    """Whether a `skip` or `skipif` mark will keep the test from running."""
    from _pytest.skipping import evaluate_skip_marks

    with Guard(), suppress(pytest.fail.Exception):
        return evaluate_skip_marks(item) is not None
    return True  # the mark is faulty, and set-up will say so


def early_cache(config: pytest.Config) -> pytest.Cache | None:
    """`config.cache`, also before `pytest_configure` has made it."""
    if not config.pluginmanager.has_plugin("cacheprovider"):
        return None
    return getattr(config, "cache", None) or pytest.Cache(
        pytest.Cache.cache_dir_from_config(config, _ispytest=True), config, _ispytest=True
    )


def fixture_definitions(item: pytest.Item) -> list[pytest.FixtureDef[Any]]:
    """The fixtures that a test is known to use before it runs."""
    by_name = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return [definitions[-1] for definitions in by_name.values() if definitions]


def is_parameter(fixture: pytest.FixtureDef[Any]) -> bool:
    """Whether this is only a value of `parametrize`, which pytest hands to a test as a fixture."""
    return getattr(fixture.func, "__name__", "") == "get_direct_param_fixture_func"


def is_set_up(fixture: pytest.FixtureDef[Any]) -> bool:
    """Whether pytest has a value, or an error, cached for the fixture."""
    return fixture.cached_result is not None


def drop_fixture_value(fixture: pytest.FixtureDef[Any], item: pytest.Item | None) -> None:
    """Let go of the value of a fixture that has just been torn down."""
    fixture.cached_result = None
    values = getattr(item, "funcargs", None)
    if values and fixture.argname in values:
        values[fixture.argname] = None


def drop_arguments(item: pytest.Item) -> None:
    """Let go of the fixtures' values that a test was given, as pytest does a moment later."""
    values = getattr(item, "funcargs", None) or {}
    values.update({name: None for name in values if name != "request"})


def drop_test_values(item: pytest.Item) -> None:
    """Let go of what pytest keeps of a test that has been torn down."""
    drop_arguments(item)
    _drop_instance_attributes(item)
    _drop_log_records(item)


def _drop_instance_attributes(item: pytest.Item) -> None:
    """The instance itself stays, since hypothesis refuses to run one test on two."""
    instance = vars(item).get("_instance") or getattr(vars(item).get("_obj"), "__self__", None)
    is_of_test_class = isinstance(item.parent, pytest.Class) and type(instance) is item.parent.obj
    if is_of_test_class and not isinstance(instance, TestCase):
        getattr(instance, "__dict__", {}).clear()


def _drop_log_records(item: pytest.Item) -> None:
    logs = item.config.pluginmanager.get_plugin("logging-plugin")
    if logs:
        logs.caplog_handler.records = []
        logs.report_handler.records = []
    with suppress(ImportError):
        from _pytest.logging import caplog_records_key

        for records in item.stash.get(caplog_records_key, {}).values():
            records.clear()


def drop_frames(failure: pytest.ExceptionInfo[BaseException]) -> None:
    """Let go of a failure's frames, whoever else keeps its traceback.

    The links are cut. Clearing the frames would close a coroutine that merely passed the error on.
    """
    errors: list[BaseException | None] = [failure.value]
    seen: set[int] = set()
    while errors:
        error = errors.pop()
        if error is None or id(error) in seen:
            continue
        seen.add(id(error))
        errors += [error.__cause__, error.__context__, *getattr(error, "exceptions", ())]
        entry, error.__traceback__ = error.__traceback__, None
        while entry:
            entry.tb_next, entry = None, entry.tb_next
        if getattr(sys, "last_value", None) is error:
            sys.last_traceback = None
    failure.traceback = failure.traceback[:0]
    failure._excinfo = failure.type, failure.value, None  # type: ignore[assignment]


@contextmanager
def _replaced(target: object, name: str, value: object) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(target), name, value)
        yield


class _DivertedHooks:
    """pytest's hooks, with some of them replaced."""

    def __init__(self, original: object, replacements: dict[str, Callable[..., object]]) -> None:
        self._original = original
        vars(self).update(replacements)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@contextmanager
def diverted_hooks(session: pytest.Session, replacements: dict[str, Callable[..., object]]) -> Iterator[None]:
    """Divert calls made through `item.ihook`. Only one plugin can own the protocol, but any can wrap it."""
    original = session.gethookproxy
    with _replaced(session, "gethookproxy", lambda path: _DivertedHooks(original(path), replacements)):
        yield


@contextmanager
def wider_teardown(item: pytest.Item, decide: Callable[[Callable[[], None]], None]) -> Iterator[None]:
    """When wider scopes are due for teardown too, tear down the test and leave the rest to `decide`."""
    state = item.session._setupstate
    original = state.teardown_exact

    def in_two_steps(nextitem: Any) -> None:
        if nextitem is not None and item.parent in nextitem.listchain():
            return original(nextitem)
        try:
            return original(item.parent)  # type: ignore[arg-type]
        finally:
            decide(lambda: original(nextitem))

    with _replaced(state, "teardown_exact", in_two_steps):
        yield


def finish_teardown(item: pytest.Item) -> pytest.TestReport:
    """Tear down every scope, as pytest does after the test that stops a run."""
    call = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(None), "teardown")
    return pytest.TestReport.from_item_and_call(item, call)


def _failed_subtests(item: pytest.Item) -> dict[object, int]:
    key = getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None)
    counts: dict[object, int] = item.config.stash.get(key, {}) if key else {}
    return counts


class Rewind:
    """Puts an item back as it was before its first run."""

    def __init__(self, item: pytest.Item) -> None:
        self._item, self._properties = item, list(item.user_properties)
        self._globals = dict(item.dtest.globs) if isinstance(item, pytest.DoctestItem) else {}

    @contextmanager
    def __call__(self, *, keep_outcome: bool) -> Iterator[None]:
        """Wrap another run. With `keep_outcome`, the first run's failed subtests count, not this one's."""
        item = self._item
        counts, key = _failed_subtests(item), getattr(item, "id", item.nodeid)
        failed_subtests = counts.pop(key, 0)
        item.user_properties[:], item._report_sections[:] = self._properties, []
        drop_test_values(item)
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs.update(self._globals)
        yield
        if keep_outcome:
            counts[key] = failed_subtests
