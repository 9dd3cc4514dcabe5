"""The STORE arguments of a command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import daskseed

if TYPE_CHECKING:
    from daskseed.api.model import Model
    from daskseed.files.output import Output


@dataclass
class Stores:
    """Paths, and the options of `read`. A command opens them once it has checked its outputs."""

    paths: Sequence[str]
    options: Mapping[str, Any]

    def inputs(self, *others: Any) -> list[str]:
        from daskseed.files.location import input_names

        return input_names(*self.paths, *others)

    def open(self, model: "Model | None" = None, purpose: str = "FIT") -> Any:
        """A `Dataset`; or with samples among the paths, a list of those and one `Dataset` for the rest."""
        from daskseed.api.applying import open_like
        from daskseed.api.sampled import is_sample, open_sample, with_patterns_expanded
        from daskseed.engine.job import Purpose

        paths = with_patterns_expanded(self.paths)
        samples = [path for path in paths if is_sample(path)]
        others = [path for path in paths if path not in samples]
        if not samples or len(paths) == 1:
            data = others or samples[0]
            return model.open(data, Purpose[purpose], **self.options) if model else daskseed.read(data, **self.options)
        named = [name.replace("_", "-") for name, value in self.options.items() if value is not False]
        if named and not others:
            raise click.UsageError(f"--{named[0]} does not apply to samples; give it when you draw them.")
        opened = list(map(open_sample, samples))
        first = opened[0].sample
        assert first is not None
        return opened + ([open_like(others, first.features, self.options, "sample")] if others else [])

    def open_with_metric(self, metric: str | None) -> dict[str, Any]:
        """The arguments X and metric. A sample's own metric is the default."""
        data = self.open()
        sample = (data[0] if isinstance(data, list) else data).sample
        return {"X": data, "metric": metric or ("euclidean" if sample is None else sample.metric)}


def protect(output: "Output | None", opened: Any) -> None:
    """A plain output replaces any file, and only opening shows which files a pattern or a link stands for."""
    if output is not None:
        for data in opened if isinstance(opened, list) else [opened]:
            output.protect(data.source.origin.inputs)
