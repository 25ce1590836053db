import json
import subprocess
import sys
from importlib.metadata import EntryPoint, EntryPoints

import pytest

import judge
from judge.judges import registry
from tests.collection import TEXTS, CountingJudge


@pytest.fixture
def counting(monkeypatch):
    """`--judge counting:NAME`, added as another package would add it."""
    entry = EntryPoint("counting", "tests.collection:CountingJudge", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: EntryPoints([entry]).select(group=group))
    return ["--judge", "counting:one"]


def test_qrels_is_pool_score_and_grade_in_one(cli, collection, counting, tmp_path):
    run = collection.write_run("a", collection.pairs)
    assert (
        cli("qrels", run, *collection.flags, *counting, "--depth", 3, "-o", tmp_path / "one.qrels").status
        == 0
    )
    cli("pool", run, "--depth", 3, "-o", tmp_path / "pairs")
    cli("score", tmp_path / "pairs", *collection.flags, *counting, "-o", tmp_path / "scores")
    cli("grade", tmp_path / "scores", "-o", tmp_path / "three.qrels")
    assert (tmp_path / "one.qrels").read_text() == (tmp_path / "three.qrels").read_text()
    assert (tmp_path / "one.qrels.scores").read_text() == (tmp_path / "scores").read_text()
    qrels = judge.read_qrels(tmp_path / "one.qrels")
    assert sorted(qrels.by_pair().values()) == [0, 0, 0, 0, 1, 1, 1, 2, 2]
    assert qrels.manifest["judge"] == {"model": "one"}


def test_image_topics_get_the_same_scores(collection):
    forward = judge.score(collection.pairs, **collection.sources, judge=CountingJudge())
    turned = [(image, text) for text, image in collection.pairs]
    backward = judge.score(turned, **collection.sources, judge=CountingJudge(), direction="i2t")
    assert {(text, image): s for (image, text), s in backward.by_pair().items()} == forward.by_pair()
    with pytest.raises(judge.InputError, match="With --direction t2i"):
        judge.score(turned, **collection.sources, judge=CountingJudge())


def test_missing_ids_are_reported_with_their_line_before_any_model(cli, collection, tmp_path):
    run = collection.write_run("a", [("t0", "i0"), ("t0", "i9")])
    model = tmp_path / "unloadable"
    model.mkdir()
    (model / "config.json").write_text("{}")
    done = cli("qrels", run, *collection.flags, "--judge", f"clip:{model}", "-o", tmp_path / "out")
    assert done.status == 2
    assert "a.run, line 2" in done.err
    assert "'i9'" in done.err


def test_a_failed_pair_is_listed_left_out_and_gives_status_3(cli, collection, tiny_clip, tmp_path):
    (collection.images / "i3.png").write_bytes(b"")
    run = collection.write_run("a", collection.pairs)
    done = cli("qrels", run, *collection.flags, "--judge", f"clip:{tiny_clip}", "-o", tmp_path / "out.qrels")
    assert done.status == 3
    assert "t1 i3: bad_image" in done.err
    assert set(judge.read_qrels(tmp_path / "out.qrels").by_pair()) == {
        p for p in collection.pairs if p[1] != "i3"
    }
    assert "t1\ti3\t\tbad_image\n" in (tmp_path / "out.qrels.scores").read_text()


def test_earlier_thresholds_keep_old_grades_when_a_run_is_added(collection, tmp_path):
    old, new = (
        collection.write_run("old", collection.pairs[:7]),
        collection.write_run("new", collection.pairs[7:]),
    )
    options = collection.sources | {"judge": CountingJudge()}
    before = judge.qrels(old, **options, output=tmp_path / "old.qrels").by_pair()
    after = judge.qrels([old, new], **options, thresholds=tmp_path / "old.qrels.json").by_pair()
    assert before.items() < after.items()
    assert not before.items() < judge.qrels([old, new], **options).by_pair().items()


def test_a_dry_run_judges_and_writes_nothing(cli, collection, counting):
    judge.score(collection.pairs[:5], **collection.sources, judge=CountingJudge("one"))
    run = collection.write_run("a", collection.pairs)
    for _ in range(2):
        plan = cli("qrels", run, *collection.flags, *counting, "--dry-run", "--format", "json").json
        assert (plan["pairs"], plan["stored"], plan["requests"]) == (12, 5, 7)


def test_ctrl_c_gives_status_1(cli, collection, counting, tmp_path, monkeypatch):
    def interrupt(self, batch):
        raise KeyboardInterrupt

    monkeypatch.setattr(CountingJudge, "score", interrupt)
    done = cli(
        "qrels",
        collection.write_run("a", collection.pairs),
        *collection.flags,
        *counting,
        "-o",
        tmp_path / "q",
    )
    assert (done.status, (tmp_path / "q").exists()) == (1, False)
    assert "resumes" in done.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--judge", "gpt"], "unknown judge 'gpt'"),
        (["--judge", "clipscore", "--prompt", "paper"], "a clip: judge has no setting 'prompt'"),
        (["--judge", "llava", "--prompt", "nope"], "nope: no such prompt file"),
        (["--judge", "llava", "--prompt", "paper", "--read", "probabilities"], "use --read generate"),
        (["--judge", "llava", "--device", "gpu"], "device"),
        (["--judge", "nowhere.toml"], "nowhere.toml: cannot be read"),
        (["--thresholds", "2,1"], "threshold"),
    ],
)
def test_bad_settings_are_refused_before_any_work(cli, collection, tmp_path, flags, message):
    done = cli(
        "qrels", collection.write_run("a", collection.pairs), *collection.flags, *flags, "-o", tmp_path / "q"
    )
    assert done.status == 2
    assert message in done.err


def test_an_input_is_never_overwritten(cli, collection, counting):
    run = collection.write_run("a", collection.pairs)
    assert cli("qrels", run, *collection.flags, *counting, "-o", run).status == 2
    assert len(judge.read_run(run).rankings) == len(TEXTS)


def test_a_toml_file_holds_the_same_settings_as_flags(collection, tiny_llava, tmp_path):
    (tmp_path / "own.jinja").write_text("{# labels = {No = 0, Yes = 1} #}{{ image }}{{ text }}?")
    (tmp_path / "j.toml").write_text(f'judge = "vlm:{tiny_llava}"\nprompt = "own.jinja"\nmax-chars = 50\n')
    from_file = judge.score(collection.pairs, **collection.sources, judge=tmp_path / "j.toml", max_chars=9)
    from_flags = judge.score(
        collection.pairs,
        **collection.sources,
        judge=f"vlm:{tiny_llava}",
        prompt=tmp_path / "own.jinja",
        max_chars=9,
    )
    assert from_flags.manifest["counts"]["model_calls"] == 0
    assert from_file.manifest["prompt"] == from_flags.manifest["prompt"]


def test_help_evaluate_and_a_stored_job_do_not_import_torch(collection, tiny_llava, tmp_path):
    run, qrels = collection.write_run("a", collection.pairs), tmp_path / "out.qrels"
    judge.qrels(run, **collection.sources, judge=f"vlm:{tiny_llava}", device="cpu")
    repeat = ["qrels", run, *collection.flags, "--judge", f"vlm:{tiny_llava}", "--device", "cpu", "-o", qrels]
    for arguments in (["--help"], repeat, ["evaluate", run, "--qrels", qrels]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "judge", *arguments],
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "judge.cli.app" in imported
        assert not imported & {"torch", "transformers"}
    assert json.loads((tmp_path / "out.qrels.json").read_text())["counts"]["already_stored"] == 12
