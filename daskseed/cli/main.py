"""The `daskseed` command, and how it reports mistakes."""

import re
import signal
import sys
from typing import NoReturn

import click

from daskseed import __version__
from daskseed.cli.curation import deduplicate, subset
from daskseed.cli.data import convert, info
from daskseed.cli.demo import demo
from daskseed.cli.elbow import elbow
from daskseed.cli.model import fit, update
from daskseed.cli.results import describe, predict
from daskseed.cli.seed import sample, seed
from daskseed.cli.summary import as_json, echo, messages_shown
from daskseed.cli.warm import warm
from daskseed.errors import DaskseedError, without_keys

_KEYWORD = re.compile(
    r"(?<![\w/'-])(absent_chunks|balance|max_size|partitioned|threshold|levels|size|keep|cache|center|checkpoint"
    r"|columns|component|decimal|encoding|effort|feature_dim|feature_weight|features"
    r"|filters|grouped|header|id|match|metric|missing|n_examples|n_nearest|n_probe|nodata|overwrite|sep|standardize|weight)"
    r'=(?:(?<!header=)True|"([\w,-]+)"|(?=([^\s.,;]))|)'
)
# In quotes, or in a path, these are names of the user's.
_NAMES = re.compile(
    r"(?<![\w/'.-])(feature_weight|memory_budget|sample_size|sample_weight|storage_options)(?![\w/]|\.\w)"
)


@click.group(
    commands=[seed, sample, fit, update, predict, describe, deduplicate, subset, elbow, info, convert, warm, demo],
    context_settings={"help_option_names": ["-h", "--help"]},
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
    # JSON in the wrong place is storage options, and so may hold a key.
    message = without_keys(re.sub(r'\{\s*".*\}', "{...}", message))
    echo(f"daskseed: {message}", err=True)
    # The options may be what could not be parsed.
    if "--json" in sys.argv:
        click.echo(as_json({"error": message, "status": status}))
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
        _fail(" ".join(error.format_message().split()), error.exit_code)
    except click.Abort:
        _fail("interrupted.", 128 + signal.SIGINT)
    except DaskseedError as error:
        _fail(in_command_terms(str(error)), 1)
    except MemoryError as error:
        _fail(f"out of memory ({error}); lower --memory-budget, or use a larger machine.", 1)
    except Exception as error:
        if "--json" in sys.argv:
            click.echo(as_json({"error": without_keys(f"{type(error).__name__}: {error}"), "status": 1}))
        raise
