from typing import Any

from judge.cli import grading_options, options
from judge.cli.judge_options import DryRun, with_judge_flags
from judge.cli.output import Format, show


@with_judge_flags
def command(
    runs: options.Runs,
    texts: options.Texts,
    images: options.Images,
    output: options.OutputUnlessDry = None,
    depth: options.Depth = 10,
    topics: options.Topics = None,
    exclude: options.Exclude = None,
    direction: options.Direction = "t2i",
    method: grading_options.Method = None,
    thresholds: grading_options.Thresholds = None,
    per_topic: grading_options.PerTopic = False,
    human: grading_options.Human = None,
    keep: grading_options.Keep = None,
    sample: grading_options.Sample = None,
    dry_run: DryRun = False,
    form: options.OutputFormat = Format.TABLE,
    **settings: Any,
) -> None:
    """Make graded qrels for runs: pool, score and grade in one."""
    from judge.pipeline import qrels
    from judge.pooling import pool
    from judge.scoring import api

    settings |= {"texts": texts, "images": images, "direction": direction}
    if dry_run:
        return show(api.dry_run(pool(runs, depth=depth, topics=topics, exclude=exclude), **settings), form)
    output = options.required_output(output)
    graded = qrels(
        runs,
        depth=depth,
        topics=topics,
        exclude=exclude,
        method=method,
        thresholds=thresholds,
        per_topic=per_topic,
        human=human,
        keep=keep,
        sample=sample,
        output=output,
        **settings,
    )
    grading_options.exit_if_failed(graded.manifest["failures"], output)
