import json
import os
import subprocess
import sys

from tests.conftest import ROOT


def test_a_wheel_runs_the_demo_with_a_shipped_prompt_outside_the_checkout(tmp_path, tiny_llava):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, ROOT], check=True)
    assert (site / "judge/_shipped/prompts/paper.jinja").is_file()
    script = "import sys, judge.cli.app as app; print(app.__file__, file=sys.stderr); app.main()"
    command = [sys.executable, "-c", script, "demo", "--judge", f"vlm:{tiny_llava}", "--format", "json"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.startswith(str(site))
    assert len(json.loads(done.stdout)["runs"]) == 7
    assert (tmp_path / "judge-demo/report.html").is_file()
