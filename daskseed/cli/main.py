"""The `daskseed` command, and how it reports mistakes."""

import re
import signal
import sys
from typing import NoReturn

import click

from daskseed import __version__
from daskseed.cli.data import convert, info
from daskseed.cli.demo import demo
from daskseed.cli.elbow import elbow
from daskseed.cli.model import fit, predict
from daskseed.cli.seed import seed
from daskseed.cli.summary import messages_shown
from daskseed.errors import DaskseedError, without_keys

_KEYWORD = re.compile(
    r"(?<![\w/'-])(absent_chunks|cache|center|checkpoint|columns|component|decimal|encoding|feature_dim|filters|header"
    r"|id|match|metric|missing|nodata|overwrite|sep|standardize|weight)"
    r'=(?:(?<!header=)True|"([\w,-]+)"|(?=([^\s.,;]))|)'
)
_NAMES = re.compile(r"\b(memory_budget|sample_size|sample_weight|storage_options)\b")


@click.group(
    commands=[seed, fit, predict, elbow, info, convert, demo], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__)
def commands() -> None:
    """k-means starting centres for data too big for memory, in one read."""


def in_command_terms(message: str) -> str:
    """One line, with Python's keyword arguments as the options that they are here."""

    def option(match: re.Match[str]) -> str:
        value = f" {match[2]}" if match[2] else " " if match[3] else ""
        return f"--{match[1].replace('_', '-')}{value}"

    message = _KEYWORD.sub(option, message.replace(" to daskseed.read", "").replace("give daskseed.read", "give"))
    message = _NAMES.sub(lambda match: f"--{match[1].replace('_', '-')}", message)
    return " ".join(message.split())


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"daskseed: {without_keys(message)}", err=True)
    sys.exit(status)


def main() -> None:
    # Leave by an exception, so that drafts are removed and a cluster's work is cancelled.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        with messages_shown():
            commands.main(prog_name="daskseed", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        # JSON in the wrong place is storage options, and so may hold a key.
        message = re.sub(r"(?<=[( ])\{.*\}", "{...}", " ".join(error.format_message().split()))
        _fail(message, error.exit_code)
    except click.Abort:
        _fail("interrupted.", 128 + signal.SIGINT)
    except DaskseedError as error:
        _fail(in_command_terms(str(error)), 1)
    except MemoryError as error:
        _fail(f"out of memory ({error}); lower --memory-budget, or use a larger machine.", 1)
