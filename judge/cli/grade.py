from pathlib import Path
from typing import Annotated

import typer

from judge.cli import grading_options, options


def command(
    scores: Annotated[Path, typer.Argument(metavar="SCORES", help="A judge's scores, from `judge score`.")],
    output: options.Output,
    method: grading_options.Method = None,
    thresholds: grading_options.Thresholds = None,
    per_topic: grading_options.PerTopic = False,
    human: grading_options.Human = None,
    keep: grading_options.Keep = None,
    sample: grading_options.Sample = None,
) -> None:
    """Turn scores into graded qrels."""
    from judge.grading.api import grade

    qrels = grade(
        scores,
        method=method,
        thresholds=thresholds,
        per_topic=per_topic,
        human=human,
        keep=keep,
        sample=sample,
        output=output,
    )
    grading_options.exit_if_failed(qrels.manifest["failures"], output)
