"""Runs pytest on a small suite, in a process of its own."""

import json
import shutil


class Suite:
    """A folder of test modules, and pytest's runs on it."""

    def __init__(self, pytester, programs):
        self.pytester, self.path, self._programs = pytester, pytester.path, programs

    def copy(self, program, name="test_it.py"):
        """Take `programs/<program>` as a test module. It can import from `suite_tools`."""
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._programs / program, self.path / name)

    def run(self, *arguments):
        (self.path / "log.txt").unlink(missing_ok=True)
        return self.pytester.runpytest_subprocess(*arguments, timeout=240)

    def report(self, *arguments):
        """The run's result, with `json`, and `tests` by their names."""
        result = self.run("--gpu-report-json=report.json", *arguments)
        result.json = json.loads((self.path / "report.json").read_text())
        result.tests = {test["nodeid"].partition("::")[2]: test for test in result.json["tests"]}
        return result

    def log(self):
        """What the last run passed to `log`."""
        return (self.path / "log.txt").read_text().splitlines()


def mib(result, figure="added"):
    """A figure of every test, by name."""
    sizes = {name: test[f"{figure}_bytes"] for name, test in result.tests.items()}
    return {name: None if size is None else size / 2**20 for name, size in sizes.items()}


def outcomes(result):
    return {name: test["outcome"] for name, test in result.tests.items()}
