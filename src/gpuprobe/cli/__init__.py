"""The `gpuprobe` command. Each subcommand has a file, which imports what is heavy only when it runs."""

import signal
from importlib import import_module

import click

from gpuprobe.cli.console import Failure, die_of
from gpuprobe.errors import GPUProbeError

_COMMANDS = ("status", "run", "select", "attach", "hold", "report", "doctor")


class _Commands(click.Group):
    """Loads each subcommand on use, and makes one line of every failure."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The subcommands, in the order of `--help`."""
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """The command of that name, from the module of that name."""
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        """Run the subcommand."""
        try:
            return super().invoke(ctx)
        except GPUProbeError as error:
            raise Failure.of(error) from None
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else ctx.command_path
            raise Failure(f"{error.format_message()} See `{command} --help`.", error.exit_code) from None
        except KeyboardInterrupt:
            die_of(signal.SIGINT)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="gpuprobe", prog_name="gpuprobe")
def main() -> None:
    """Measure, select, wait for and hold NVIDIA GPUs.

    \b
    Examples:
      gpuprobe status
      gpuprobe run --select 1 --wait 2h -- python train.py
      GPUPROBE_SIMULATE=2x24GiB gpuprobe doctor     (needs no GPU)

    \b
    Shell completion (or zsh_source, or fish_source):
      eval "$(_GPUPROBE_COMPLETE=bash_source gpuprobe)"
    """
